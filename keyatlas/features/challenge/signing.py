"""Signed, expiring values that a browser holds during and after a forward-auth login."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from itsdangerous import BadData, URLSafeTimedSerializer


@dataclass(frozen=True)
class BoundSigner:
    """Signs with HMAC-SHA-256. A value verifies only under the same `scope` and purpose.

    `secret` is the proxy's token. The database holds only its digest, so neither a backup nor the
    data directory can forge a value, and several servers need no shared key.
    """

    secret: str
    scope: Sequence[str]

    def sign(self, purpose: str, payload: object) -> str:
        """Return `payload`, which must be JSON-serialisable and not None, with a signature."""
        return self._create_serializer(purpose).dumps(payload)

    def verify(self, purpose: str, signed_value: str, max_age_s: int) -> Any:
        """Return the payload, or None if `signed_value` is invalid or older than `max_age_s`."""
        try:
            return self._create_serializer(purpose).loads(signed_value, max_age=max_age_s)
        except BadData:
            return None

    def _create_serializer(self, purpose: str) -> URLSafeTimedSerializer:
        return URLSafeTimedSerializer(
            self.secret,
            salt=json.dumps([purpose, *self.scope]),
            signer_kwargs={"key_derivation": "hmac", "digest_method": hashlib.sha256},
        )
