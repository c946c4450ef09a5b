"""The routes that a reverse proxy calls, and those that it forwards on the protected origin."""

from importlib.resources import files
from typing import Annotated

from fastapi import APIRouter, Form, Header, Query, Response
from fastapi.responses import FileResponse, RedirectResponse

from keyatlas.core.errors import ForbiddenError, NotFoundError
from keyatlas.core.http.rendering import STATIC_DIRECTORY
from keyatlas.core.identifiers import generate_id
from keyatlas.features.challenge.pages import (
    ASSET_PATH,
    PATH_PREFIX,
    ErrorPageRoute,
    describe_problem,
    format_retry_message,
    render_message,
    render_page,
    render_prompt,
)
from keyatlas.features.challenge.proxy_request import Proxy, ProxyRequest
from keyatlas.features.challenge.service.forward_auth import (
    LoginProgress,
    Step,
    answer_notice,
    begin_login,
    confirm_entry,
    needs_consent,
    submit_entry,
)
from keyatlas.features.privacy.service.consent import read_notice
from keyatlas.features.verification.policy import Action

CHALLENGE_PATH = f"{PATH_PREFIX}/challenge"
CONSENT_PATH = f"{PATH_PREFIX}/consent"
# Outside `/_keyatlas/`, so that a proxy forwards it only if it has a rule for this path.
STEP_UP_PATH = f"{PATH_PREFIX}-step-up"
# For a prompt's or a notice's form, and for the second factor.
STEP_TIMEOUT_S = 600
ASSET_FILES = {
    "base.css": STATIC_DIRECTORY / "base.css",
    "icon.svg": STATIC_DIRECTORY / "icon.svg",
    "recorder.js": files("capture") / "browser/recorder.js",
}

router = APIRouter(route_class=ErrorPageRoute)

NextPath = Annotated[str, Query(alias="next")]
ForwardedUri = Annotated[str, Header(alias="X-Forwarded-Uri")]
FormField = Annotated[str, Form()]


@router.get(f"{PATH_PREFIX}/auth")
async def get_auth(proxy: Proxy, uri: ForwardedUri = "/") -> Response:
    """For Caddy and Traefik: 204 with a valid pass, or else a redirect to the challenge."""
    return _check_pass(proxy, uri, challenge_status=303)


@router.get(f"{PATH_PREFIX}/auth-request")
async def get_auth_request(proxy: Proxy, uri: ForwardedUri = "/") -> Response:
    """For nginx, whose `auth_request` accepts no redirect: 204, or 403 with a Location."""
    return _check_pass(proxy, uri, challenge_status=403)


@router.get(CHALLENGE_PATH)
def get_challenge(proxy: Proxy, next_path: NextPath = "/") -> Response:
    """Start a login: show the notice or the prompt, or redirect if neither is needed."""
    if _has_pass(proxy):
        return RedirectResponse(proxy.build_url(next_path), 303)
    progress = proxy.client.run(begin_login, proxy.login)
    return _render_progress(proxy, progress, next_path, generate_id(), 0)


@router.post(CHALLENGE_PATH)
def post_challenge(
    proxy: Proxy, next_path: NextPath = "/", state: FormField = "", keyatlas: FormField = ""
) -> Response:
    """Submit an entry. Without a valid `state`, store nothing and start again."""
    if (payload := proxy.signer.verify("prompt", state, STEP_TIMEOUT_S)) is None:
        return RedirectResponse(proxy.build_url(CHALLENGE_PATH, next_path), 303)
    session, entry_count = payload[0], payload[1] + 1
    progress = proxy.client.run(
        submit_entry, proxy.login, keyatlas, session=session, entry_count=entry_count
    )
    return _render_progress(proxy, progress, next_path, session, entry_count)


@router.post(CONSENT_PATH)
def post_consent(
    proxy: Proxy, next_path: NextPath = "/", state: FormField = "", answer: FormField = ""
) -> Response:
    """Record the answer to the notice."""
    return _record_answer(proxy, next_path, state, answer, is_stepped_up=False)


@router.get(STEP_UP_PATH)
def get_step_up(proxy: Proxy, next_path: NextPath = "/") -> Response:
    """After the proxy's second factor: confirm this browser's entry, or show the notice.

    The attempt is named by a cookie and not by the URL, which an impostor could send to the user.
    """
    _require_proxy_step_up(proxy)
    if attempt_id := proxy.read_cookie("step_up", STEP_TIMEOUT_S):
        proxy.client.run(confirm_entry, attempt_id)
        response = RedirectResponse(proxy.build_url(next_path), 303)
        _set_pass(proxy, response)
        proxy.set_cookie(response, "step_up", "", max_age_s=0)
        return response
    if proxy.client.run(needs_consent, proxy.login):
        return _render_notice(proxy, STEP_UP_PATH, next_path)
    return RedirectResponse(proxy.build_url(CHALLENGE_PATH, next_path), 303)


@router.post(STEP_UP_PATH)
def post_step_up(
    proxy: Proxy, next_path: NextPath = "/", state: FormField = "", answer: FormField = ""
) -> Response:
    """Record the answer to the notice, after the proxy's second factor."""
    _require_proxy_step_up(proxy)
    return _record_answer(proxy, next_path, state, answer, is_stepped_up=True)


@router.get(f"{ASSET_PATH}/{{name}}")
async def get_asset(name: str) -> FileResponse:
    """Return one of `ASSET_FILES`."""
    if name not in ASSET_FILES:
        raise NotFoundError("There is no such file.")
    return FileResponse(str(ASSET_FILES[name]), headers={"Cache-Control": "max-age=300"})


def _has_pass(proxy: ProxyRequest) -> bool:
    return proxy.read_cookie("pass", proxy.login.policy.pass_minutes * 60) is not None


def _set_pass(proxy: ProxyRequest, response: Response) -> None:
    proxy.set_cookie(response, "pass", True, proxy.login.policy.pass_minutes * 60)


def _check_pass(proxy: ProxyRequest, uri: str, *, challenge_status: int) -> Response:
    if _has_pass(proxy):
        return Response(status_code=204)
    return RedirectResponse(proxy.build_url(CHALLENGE_PATH, uri), challenge_status)


def _require_proxy_step_up(proxy: ProxyRequest) -> None:
    if not proxy.login.policy.proxy_step_up:
        raise ForbiddenError("This application's policy has proxy_step_up=False.")


def _record_answer(
    proxy: ProxyRequest, next_path: str, state: str, answer: str, *, is_stepped_up: bool
) -> Response:
    notice_version = proxy.signer.verify("notice", state, STEP_TIMEOUT_S)
    if notice_version and answer in ("agree", "decline"):
        proxy.client.run(
            answer_notice,
            proxy.login,
            given=answer == "agree",
            notice_version=notice_version,
            is_stepped_up=is_stepped_up,
        )
    return _continue_to(proxy.build_url(CHALLENGE_PATH, next_path))


def _continue_to(url: str) -> Response:
    """Return a page that navigates to `url`, as the response to a form.

    After a 303, browsers would apply the form's `form-action 'self'` to every further redirect,
    and so block one from the application or the second factor to an identity provider.
    """
    return render_page("continue.html", url=url)


def _render_notice(proxy: ProxyRequest, form_path: str, next_path: str) -> Response:
    notice = proxy.client.run(read_notice)
    return render_page(
        "notice.html",
        user=proxy.login.user,
        application=proxy.login.policy.application,
        paragraphs=notice.paragraphs,
        form_url=proxy.build_url(form_path, next_path),
        signed_state=proxy.signer.sign("notice", notice.version),
    )


def _render_progress(
    proxy: ProxyRequest, progress: LoginProgress, next_path: str, session: str, entry_count: int
) -> Response:
    login, answer = proxy.login, progress.answer
    step_up_url = proxy.build_url(STEP_UP_PATH, next_path)
    match progress.step:
        case Step.CONSENT if login.consent_needs_step_up:
            return RedirectResponse(step_up_url, 303)
        case Step.CONSENT:
            return _render_notice(proxy, CONSENT_PATH, next_path)
        case Step.PROMPT:
            return render_prompt(
                login.user,
                login.policy.application,
                retry_message=format_retry_message(answer) if answer else "",
                signed_state=proxy.signer.sign("prompt", [session, entry_count]),
            )
        case Step.STEP_UP if answer:
            response = _continue_to(step_up_url)
            proxy.set_cookie(response, "step_up", answer.id, STEP_TIMEOUT_S)
            if answer.action == Action.ALLOW:
                _set_pass(proxy, response)
            return response
        case Step.PASS:
            response = _continue_to(proxy.build_url(next_path))
            _set_pass(proxy, response)
            return response
        case _:
            text = f"{describe_problem(answer)} If this keeps happening, ask your administrator."
            retry_url = proxy.build_url(CHALLENGE_PATH, next_path)
            return render_message("We could not verify you", text.strip(), 403, retry_url)
