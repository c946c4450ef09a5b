"""The outermost middleware: it checks Host and Origin, authenticates, and routes each request.

The API, static files and plain pages go to FastAPI. Everything else goes to Streamlit, and requires
a signed-in account.
"""

from contextlib import suppress
from urllib.parse import urlencode

from starlette.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from keyatlas.core.cluster import Cluster
from keyatlas.core.http.server_context import ServerContext, get_server_context
from keyatlas.core.permissions import Actor
from keyatlas.features.auth.credentials import authenticate_bearer
from keyatlas.features.auth.session_cookie import get_signed_in_actor
from keyatlas.features.challenge.pages import PATH_PREFIX
from keyatlas.features.challenge.proxy_request import authenticate_proxy
from keyatlas.server.api import API_APP_PREFIXES, PUBLIC_API_PATHS, create_app
from keyatlas.server.overload import RETRY_AFTER_HEADERS
from store.errors import StoreError

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
STREAMLIT_HEALTH_PATH = "/_stcore/health"
# No page may load from, or send to, any other site, whatever text ends up on it.
CONTENT_SECURITY_POLICY = (
    b"default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; "
    b"frame-ancestors 'none'; form-action 'self'; base-uri 'self'"
)
SECURITY_HEADERS = [
    (b"content-security-policy", CONTENT_SECURITY_POLICY),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
]


class Gateway:
    """ASGI middleware around the Streamlit `app`. It sets `scope["actor"]` for API routes."""

    def __init__(self, app: ASGIApp) -> None:
        self._dashboard = app
        self._api_app = create_app()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._dashboard(scope, receive, send)
            return

        async def send_with_security_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = [*message.get("headers", []), *SECURITY_HEADERS]
                values = {name.lower(): value for name, value in headers}
                # Back would show a cached page after sign-out, with every request of it refused.
                is_page = values.get(b"content-type", b"").startswith(b"text/html")
                if is_page or b"cache-control" not in values:
                    headers.append((b"cache-control", b"no-store"))
                message["headers"] = headers
            await send(message)

        server = get_server_context()
        cluster = server.context.cluster
        target: ASGIApp
        if cluster and not (cluster.is_fresh or await _try_refresh(cluster)):
            detail = "The database cannot be reached. The server's log says why."
            target = JSONResponse({"detail": detail}, 503, RETRY_AFTER_HEADERS)
        else:
            target = self._select_app(server, HTTPConnection(scope))
        if scope["type"] == "websocket" and target is not self._dashboard:
            target = WebSocketClose(1008)
        await target(scope, receive, send_with_security_headers)

    def _select_app(self, server: ServerContext, request: HTTPConnection) -> ASGIApp:
        path = request.scope["path"]
        if path.startswith(PATH_PREFIX):
            # These have the protected site's Host and Origin, which their routes check.
            if request.scope.get("method") not in SAFE_METHODS:
                # For the token's rate limit. The check before each of the site's requests has none.
                request.scope["actor"] = authenticate_proxy(server.context.config, request.headers)
            return self._api_app
        if rejection := _check_host_and_origin(server, request):
            return rejection
        if path.startswith("/api/v1/") and path not in PUBLIC_API_PATHS:
            request.scope["actor"] = _authenticate_api_request(server, request)
            if request.scope["actor"] is None:
                detail = "Send a valid token, as `Authorization: Bearer TOKEN`."
                return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        if path.startswith(API_APP_PREFIXES):
            return self._api_app
        if path == "/live":  # the first page, which Streamlit serves at / alone
            return RedirectResponse(f"/?{request.url.query}".rstrip("?"), 303)
        if path == STREAMLIT_HEALTH_PATH or get_signed_in_actor(server, request.cookies):
            return self._dashboard
        if path.startswith(("/_stcore/", "/media/")):
            return JSONResponse({"detail": "Sign in first."}, 401)
        requested_url = f"{path}?{request.url.query}".rstrip("?")
        return RedirectResponse(f"/sign-in?{urlencode({'next': requested_url})}", 303)


async def _try_refresh(cluster: Cluster) -> bool:
    """Return whether the caches are now up to date. Stale ones could accept a revoked token."""
    if cluster.is_reachable:
        with suppress(StoreError):
            await run_in_threadpool(cluster.refresh)
            return True
    return False


def _check_host_and_origin(server: ServerContext, request: HTTPConnection) -> Response | None:
    """Return the response that rejects the request, or None if both headers are acceptable."""
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    public_url = server.context.config.settings.public_url
    if not server.listen_config.is_allowed_host(host, public_url):
        detail = "This server does not answer to that host name. Set public_url or --allow-host."
        return JSONResponse({"detail": detail}, 400)
    # Anyone on the path can forge a page at the same name without TLS.
    schemes = ("https",) if server.listen_config.is_tls_guaranteed(host) else ("https", "http")
    if origin not in (None, public_url or None, *(f"{scheme}://{host}" for scheme in schemes)):
        return JSONResponse({"detail": "Requests from other sites' pages are refused."}, 403)
    return None


def _authenticate_api_request(server: ServerContext, request: HTTPConnection) -> Actor | None:
    if "authorization" in request.headers:
        scheme, _, secret = request.headers["authorization"].partition(" ")
        config = server.context.config
        return authenticate_bearer(config, secret.strip()) if scheme.lower() == "bearer" else None
    # Against CSRF, a cookie authorises an unsafe method only with an Origin, checked above.
    if request.scope.get("method") in SAFE_METHODS or "origin" in request.headers:
        return get_signed_in_actor(server, request.cookies)
    return None
