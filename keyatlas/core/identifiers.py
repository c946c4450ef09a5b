"""Random ids and content digests."""

import hashlib
import secrets
from uuid import UUID


def generate_id() -> str:
    """Return 128 random bits as 32 hexadecimal digits."""
    return secrets.token_hex(16)


def compute_digest(*parts: object) -> UUID:
    """Return the first 128 bits of the SHA-256 of `ascii(parts)`. Stored digests depend on it."""
    return UUID(bytes=hashlib.sha256(ascii(parts).encode()).digest()[:16])
