"""Django's login view with a keystroke check, an e-mailed code as second factor, and consent."""

import logging
import secrets
import time
from functools import cache
from typing import Any, cast

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.crypto import constant_time_compare, salted_hmac

from keyatlas_agent.client import AgentError, Client, Decision

CODE_TTL_S = 300
# Keys of `request.session`.
LOGIN_ID_KEY = "keyatlas_login_id"
STEP_UP_KEY = "keyatlas_step_up"
NEXT_URL_KEY = "keyatlas_next_url"

logger = logging.getLogger(__name__)


@cache
def get_client() -> Client:
    """Return this process's keyatlas client."""
    return Client(
        settings.KEYATLAS_URL,
        settings.KEYATLAS_TOKEN,
        application=settings.KEYATLAS_APPLICATION,
        timeout_s=settings.KEYATLAS_TIMEOUT_S,
    )


def compute_credential_id(user: User) -> str:
    """Return a label that changes with the user's password, and reveals nothing about it."""
    return salted_hmac("keyatlas", user.password, algorithm="sha256").hexdigest()


class KeyatlasLoginView(LoginView):
    """Sends the timings of a correct password to keyatlas, and applies the policy's action."""

    template_name = "login.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        self.request.session.setdefault(LOGIN_ID_KEY, secrets.token_urlsafe())
        context = super().get_context_data(**kwargs)
        context["form"].fields["password"].widget.attrs["data-keyatlas-secret"] = True
        return context | {"recorder_url": get_client().recorder_url}

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        user = cast(User, form.get_user())
        if (login_id := self.request.session.pop(LOGIN_ID_KEY, None)) is None:
            form.add_error(None, "That form has expired. Please sign in again.")
            return self.form_invalid(form)
        decision = get_client().check_login(
            user.get_username(),
            self.request.POST.get("keyatlas", ""),
            session=login_id,
            source=self.request.META.get("REMOTE_ADDR"),
            credential_id=compute_credential_id(user),
        )
        if decision.action == "allow":
            return super().form_valid(form)
        if decision.action == "step_up":
            return self._send_code(user, decision)
        form.add_error(None, "We could not confirm that it is you.")
        return self.form_invalid(form)

    def _send_code(self, user: User, decision: Decision) -> HttpResponse:
        code = f"{secrets.randbelow(10**8):08d}"
        self.request.session.cycle_key()
        self.request.session[STEP_UP_KEY] = {
            "user_id": user.pk,
            "credential_id": compute_credential_id(user),
            "code": code,
            "expires_at": time.time() + CODE_TTL_S,
            "attempt_id": decision.attempt_id,
            "needs_consent": decision.needs_consent,
            "next_url": self.get_success_url(),
        }
        user.email_user("Your sign-in code", f"Your code is {code}.")
        return redirect("code")


@login_not_required
def verify_code(request: HttpRequest) -> HttpResponse:
    """Check the e-mailed code, which gets one try. On success, confirm the attempt to keyatlas."""
    if request.method != "POST":
        return render(request, "code.html") if STEP_UP_KEY in request.session else redirect("login")
    step_up = request.session.pop(STEP_UP_KEY, None)
    user = step_up and User.objects.filter(pk=step_up["user_id"], is_active=True).first()
    if not (
        user
        and time.time() < step_up["expires_at"]
        and compute_credential_id(user) == step_up["credential_id"]
        and constant_time_compare(request.POST.get("code", "").strip(), step_up["code"])
    ):
        return render(request, "code.html", {"has_failed": True}, status=403)
    auth.login(request, user)
    if step_up["needs_consent"]:
        request.session[NEXT_URL_KEY] = step_up["next_url"]
        return redirect("consent")
    try:
        get_client().confirm_attempt(step_up["attempt_id"])
    except AgentError as error:
        logger.warning("The attempt was not confirmed: %s", error)
    return redirect(step_up["next_url"])


def ask_consent(request: HttpRequest) -> HttpResponse:
    """Show the consent notice to a user who has just passed the second factor."""
    if NEXT_URL_KEY not in request.session:
        return redirect("home")
    try:
        if request.method != "POST":
            return render(request, "consent.html", {"notice": get_client().fetch_notice()})
        get_client().record_consent(
            request.user.get_username(),
            given=request.POST.get("answer") == "agree",
            notice_version=request.POST.get("version", ""),
        )
    except AgentError as error:
        logger.warning("Consent was not recorded, and is asked at the next login: %s", error)
    return redirect(request.session.pop(NEXT_URL_KEY))
