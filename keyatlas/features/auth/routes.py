"""The HTML routes for signing in and out, and for one-time links."""

import re
from typing import Annotated
from urllib.parse import quote, unquote

from fastapi import APIRouter, Form, Request
from fastapi.responses import RedirectResponse, Response

from keyatlas.core.errors import KeyatlasError, NotFoundError, NotSignedInError
from keyatlas.core.http.rendering import create_page_renderer
from keyatlas.core.http.server_context import get_server_context
from keyatlas.features.auth import oidc, sign_in
from keyatlas.features.auth.context import AuthContext
from keyatlas.features.auth.service.accounts import LINK_PATH
from keyatlas.features.auth.service.sso import CALLBACK_PATH
from keyatlas.features.auth.session_cookie import get_signed_in_actor
from keyatlas.features.auth.sso_config import load_sso_config
from keyatlas.features.auth.sso_sign_in import sign_in_with_claims

router = APIRouter()
render_page = create_page_renderer("keyatlas.features.auth")
FormField = Annotated[str, Form()]
# How long a requested page is remembered for a sign-in by one-time link.
NEXT_COOKIE_MAX_AGE_S = 3600
SSO_PATH = "/sign-in/sso"
SSO_COOKIE_MAX_AGE_S = 600


@router.get("/sign-in")
def show_sign_in_form(request: Request, next: str = "/") -> Response:
    """Show the form, and remember `next` in a cookie for a sign-in by one-time link."""
    response = _render_sign_in_form(next)
    # A one-time link is opened separately, so it cannot carry `next` as the form does. A browser's
    # background requests, as for an icon, are redirected here too.
    if next != "/" and request.headers.get("sec-fetch-dest", "document") == "document":
        response.set_cookie(
            _get_next_cookie_name(), quote(next, safe=""), NEXT_COOKIE_MAX_AGE_S, httponly=True
        )
    return response


@router.post("/sign-in")
def submit_sign_in(
    request: Request, name: FormField = "", password: FormField = "", next: FormField = "/"
) -> Response:
    """Sign in and redirect to `next`, or show the form with the error."""
    try:
        secret = sign_in.sign_in(_get_auth_context(), name, password, _get_client_address(request))
    except KeyatlasError as error:
        return _render_sign_in_form(next, error, name)
    return _redirect_signed_in(request, secret, next)


@router.get(SSO_PATH)
def start_sso(request: Request) -> Response:
    """Redirect to the identity provider. A cookie binds its answer to this browser."""
    server, pending = get_server_context(), oidc.PendingSignIn()
    try:
        url = oidc.build_authorisation_url(_get_sso_config(), server.url + CALLBACK_PATH, pending)
    except KeyatlasError as error:
        return _render_sign_in_form("/", error)
    response = RedirectResponse(url, 303)
    response.set_cookie(
        _get_sso_cookie_name(),
        pending.to_cookie(),
        SSO_COOKIE_MAX_AGE_S,
        path=SSO_PATH,
        httponly=True,
        secure=server.listen_config.is_tls_guaranteed(request.headers["host"]),
    )
    return response


@router.get(CALLBACK_PATH)
def finish_sso(request: Request, code: str = "", state: str = "") -> Response:
    """Verify the identity provider's answer and sign in, or show the form with the error."""
    try:
        config = _get_sso_config()
        cookie = request.cookies.get(_get_sso_cookie_name(), "")
        pending = oidc.PendingSignIn.from_cookie(cookie, state)
        if not code:
            cause = request.query_params.get("error", "no code")
            raise NotSignedInError(f"The identity provider refused the sign-in ({cause}).")
        claims = oidc.fetch_claims(config, get_server_context().url + CALLBACK_PATH, pending, code)
        address = _get_client_address(request)
        secret = sign_in_with_claims(_get_auth_context(), config, claims, address)
        response = _redirect_signed_in(request, secret, _read_next_cookie(request))
    except KeyatlasError as error:
        response = _render_sign_in_form(_read_next_cookie(request), error)
    response.delete_cookie(_get_sso_cookie_name(), SSO_PATH)
    return response


@router.get("/sign-in/password")
def show_password_form() -> Response:
    """Show the form that changes a password."""
    return _render_password_form()


@router.post("/sign-in/password")
def submit_password(
    request: Request, name: FormField = "", password: FormField = "", new_password: FormField = ""
) -> Response:
    """Change the password and sign in, or show the form with the error."""
    context = _get_auth_context()
    try:
        secret = sign_in.sign_in(
            context, name, password, _get_client_address(request), new_password
        )
    except KeyatlasError as error:
        return _render_password_form(error, name)
    return _redirect_signed_in(request, secret)


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    """End this browser's sign-in, and redirect to the sign-in form."""
    server = get_server_context()
    sign_in.sign_out(_get_auth_context(), request.cookies.get(server.cookie_name, ""))
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(server.cookie_name)
    return response


@router.get(LINK_PATH)
def show_welcome_form(request: Request, code: str = "") -> Response:
    """Show the password form of the one-time link `code`. In a demo, sign in directly."""
    server = get_server_context()
    try:
        if server.is_demo and sign_in.get_link_token(_get_auth_context(), code).owner_id:
            secret = sign_in.consume_link(
                _get_auth_context(), code, "", None, _get_client_address(request)
            )
            return _redirect_signed_in(request, secret, _read_next_cookie(request))
        return _render_welcome_form(code)
    except NotSignedInError as error:
        if get_signed_in_actor(server, request.cookies):
            return RedirectResponse("/", 303)
        return _render_sign_in_form("/", error)


@router.post(LINK_PATH)
def submit_welcome(
    request: Request, code: FormField = "", name: FormField = "", password: FormField = ""
) -> Response:
    """Consume the one-time link `code`, set the password and sign in."""
    try:
        secret = sign_in.consume_link(
            _get_auth_context(), code, name, password, _get_client_address(request)
        )
    except NotSignedInError as error:
        return _render_sign_in_form("/", error)
    except KeyatlasError as error:
        return _render_welcome_form(code, name, error)
    return _redirect_signed_in(request, secret, _read_next_cookie(request))


def _get_auth_context() -> AuthContext:
    return get_server_context().get_context(AuthContext)


def _get_sso_config() -> oidc.SsoConfig:
    if (config := load_sso_config(_get_auth_context())) is None:
        raise NotFoundError("Single sign-on is not set up. Use a local account.")
    return config


def _get_sso_cookie_name() -> str:
    return f"{get_server_context().cookie_name}_sso"


def _get_next_cookie_name() -> str:
    return f"{get_server_context().cookie_name}_next"


def _read_next_cookie(request: Request) -> str:
    return unquote(request.cookies.get(_get_next_cookie_name(), "/"))


def _render_sign_in_form(next: str, error: KeyatlasError | None = None, name: str = "") -> Response:
    server = get_server_context()
    return render_page(
        "sign_in.html",
        error.http_status if error else 200,
        error=error,
        next=next,
        name=name,
        is_demo=server.is_demo,
        has_sso=load_sso_config(server.context) is not None,
        link_only=server.is_demo or not server.context.config.accounts,
    )


def _render_password_form(error: KeyatlasError | None = None, name: str = "") -> Response:
    status = error.http_status if error else 200
    return render_page(
        "change_password.html",
        status,
        error=error,
        name=name,
        min_length=sign_in.MIN_PASSWORD_LENGTH,
    )


def _render_welcome_form(code: str, name: str = "", error: KeyatlasError | None = None) -> Response:
    context = _get_auth_context()
    account_name = context.config.names.get(sign_in.get_link_token(context, code).owner_id or "")
    return render_page(
        "welcome.html",
        error.http_status if error else 200,
        error=error,
        code=code,
        name=account_name or name,
        first=account_name is None,
        min_length=sign_in.MIN_PASSWORD_LENGTH,
    )


def _redirect_signed_in(request: Request, secret: str, next: str = "/") -> Response:
    server = get_server_context()
    # Only a local path is allowed, to prevent an open redirect.
    response = RedirectResponse(next if re.fullmatch(r"/(?![/\\])[!-~]*", next) else "/", 303)
    response.set_cookie(
        server.cookie_name,
        secret,
        max_age=server.context.config.settings.sign_in_hours * 3600,
        httponly=True,
        samesite="lax",
        secure=server.listen_config.is_tls_guaranteed(request.headers["host"])
        or request.headers.get("origin", "").startswith("https:"),
    )
    if _get_next_cookie_name() in request.cookies:
        response.delete_cookie(_get_next_cookie_name())
    return response


def _get_client_address(request: Request) -> str:
    return request.client.host if request.client else "unknown"
