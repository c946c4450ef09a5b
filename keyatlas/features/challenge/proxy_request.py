"""Authenticates a reverse proxy's request, and reads the user and origin that it asserts."""

import ipaddress
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Depends, Request, Response
from starlette.datastructures import Headers

from keyatlas.core.client import LocalClient
from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.errors import ForbiddenError, InvalidInputError
from keyatlas.core.http.server_context import get_server_context
from keyatlas.core.identifiers import compute_digest
from keyatlas.core.names import validate_name
from keyatlas.core.permissions import APPLICATIONS, Actor
from keyatlas.features.auth.credentials import authenticate_bearer
from keyatlas.features.challenge.service.forward_auth import ProxyLogin
from keyatlas.features.challenge.signing import BoundSigner
from keyatlas.features.policy.validation import normalise_origin
from keyatlas.features.verification.policy import find_policy

# Not Authorization: the API ignores this header, so a proxy that forwards too many paths does not
# lend its token to the browser.
TOKEN_HEADER = "X-Keyatlas-Token"
USER_HEADER = "X-Keyatlas-User"
APPLICATION_HEADER = "X-Keyatlas-Application"
# Keeps a redirect's headers within nginx's default proxy_buffer_size of 4 KiB.
MAX_QUERY_LENGTH = 2000


@dataclass(frozen=True)
class ProxyRequest:
    """A request from a proxy. `origin` is registered, and `signer` is bound to it and the user."""

    client: LocalClient
    login: ProxyLogin
    origin: str
    signer: BoundSigner
    cookies: dict[str, str]

    def build_url(self, path: str, next_path: str | None = None) -> str:
        """Return the URL of `path` on `origin`. Anything but an absolute path becomes `/`."""
        url = self.origin + (path if path.startswith("/") else "/")
        query = "" if next_path is None else urlencode({"next": next_path})
        return f"{url}?{query}" if 0 < len(query) <= MAX_QUERY_LENGTH else url

    def read_cookie(self, purpose: str, max_age_s: int) -> Any:
        """Return the payload of the signed cookie for `purpose`, or None if it is not valid."""
        signed_value = self.cookies.get(self._get_cookie_name(purpose), "")
        return self.signer.verify(purpose, signed_value, max_age_s)

    def set_cookie(self, response: Response, purpose: str, payload: object, max_age_s: int) -> None:
        """Set the signed cookie for `purpose` on `response`. `max_age_s=0` deletes it."""
        response.set_cookie(
            self._get_cookie_name(purpose),
            self.signer.sign(purpose, payload),
            max_age_s,
            secure=self._is_https,
            httponly=True,
        )

    @property
    def _is_https(self) -> bool:
        return self.origin.startswith("https:")

    def _get_cookie_name(self, purpose: str) -> str:
        # Applications on one host share cookies, whatever their ports.
        suffix = compute_digest(self.login.policy.application, self.origin).hex[:8]
        return f"{'__Host-' if self._is_https else ''}keyatlas_{purpose}_{suffix}"


def authenticate_proxy(config: ConfigSnapshot, headers: Headers) -> Actor | None:
    """Return the actor for the token in `TOKEN_HEADER`, or None."""
    return authenticate_bearer(config, headers.get(TOKEN_HEADER, ""))


async def parse_proxy_request(request: Request) -> ProxyRequest:
    """Return the validated request, or raise a `KeyatlasError` that names the header at fault.

    None is a 401, which a proxy would pass on as if the user's own credentials were wrong.
    """
    context, headers = get_server_context().context, request.headers
    secret = _get_header(headers, TOKEN_HEADER)
    actor = authenticate_proxy(context.config, headers)
    if actor is None or actor.role not in APPLICATIONS:
        raise ForbiddenError(f"{TOKEN_HEADER} must be an active token of the application role.")
    user = _get_header(headers, USER_HEADER)
    application = _get_header(headers, APPLICATION_HEADER)
    scheme, host = (_get_header(headers, f"X-Forwarded-{name}") for name in ("Proto", "Host"))
    origin = normalise_origin(f"{scheme}://{host}")
    policy = find_policy(context.config, application)
    if policy is None or origin not in policy.origins:
        raise ForbiddenError(
            f"origin={origin} is not registered for application={application!r}. "
            "An administrator registers it with `keyatlas policy set APPLICATION --origin URL`."
        )
    if headers.get("origin", origin) != origin and request.method == "POST":
        raise ForbiddenError("Requests from other sites' pages are refused.")
    return ProxyRequest(
        LocalClient(context, actor),
        ProxyLogin(validate_name(user), policy, _parse_source(headers)),
        origin,
        # With the mode, so that a pass from monitor mode ends when enforcement starts.
        BoundSigner(secret, (policy.application, policy.mode, origin, user)),
        request.cookies,
    )


Proxy = Annotated[ProxyRequest, Depends(parse_proxy_request)]


def _get_header(headers: Headers, name: str) -> str:
    """Return the UTF-8 value of a header. A second value may be the browser's, so is an error."""
    values = headers.getlist(name)
    if len(values) != 1 or not values[0]:
        raise InvalidInputError(f"The proxy must send exactly one non-empty {name} header.")
    try:
        return values[0].encode("latin-1").decode()
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"The {name} header must be UTF-8.") from error


def _parse_source(headers: Headers) -> str | None:
    """Return the last address in X-Forwarded-For, which is the one that the proxy added."""
    last_address = headers.get("x-forwarded-for", "").rpartition(",")[2].partition("%")[0]
    try:
        return str(ipaddress.ip_address(last_address.strip()))
    except ValueError:
        return None
