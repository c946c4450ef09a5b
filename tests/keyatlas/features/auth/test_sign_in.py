"""Expiry and rate limits, tested in process. `test_routes.py` covers the HTTP behaviour."""

import pytest

from keyatlas.application import open_application
from keyatlas.core import rate_limit
from keyatlas.core.errors import ConflictError, NotSignedInError, RateLimitError
from keyatlas.core.permissions import CLI_ACTOR, Role
from keyatlas.features.auth import sign_in
from keyatlas.features.auth.credentials import authenticate_bearer, authenticate_cookie
from keyatlas.features.auth.service.accounts import (
    create_account,
    create_first_account_link,
    remove_account,
)
from keyatlas.features.auth.service.tokens import create_token, list_tokens
from tests.support.deployment import ACCOUNT_PASSWORD
from tests.support.records import set_clock_offset

ADDRESS = "192.0.2.1"


@pytest.fixture
def context(empty_deployment):
    with open_application(empty_deployment.data_directory) as opened:
        yield opened


def create_link_code(context, name):
    return create_account(context, CLI_ACTOR, name, Role.ADMIN).partition("=")[2]


def create_signed_in_account(context):
    """Create the account `someone`, and return its cookie."""
    code = create_link_code(context, "someone")
    return sign_in.consume_link(context, code, "", ACCOUNT_PASSWORD, ADDRESS)


@pytest.mark.parametrize(("hours", "expected_role"), [(11.9, Role.ADMIN), (12.1, None)])
def test_authenticate_cookie_survives_restart_until_expiry(
    empty_deployment, monkeypatch, hours, expected_role
):
    with open_application(empty_deployment.data_directory) as context:
        cookie = create_signed_in_account(context)
    with open_application(empty_deployment.data_directory) as context:
        set_clock_offset(monkeypatch, hours=hours)
        actor = authenticate_cookie(context.config, cookie)
    assert (actor and actor.role) == expected_role


def test_get_link_token_rejects_expired_link(context, monkeypatch):
    code = create_link_code(context, "late")
    set_clock_offset(monkeypatch, hours=24.1)
    with pytest.raises(NotSignedInError, match="has expired"):
        sign_in.get_link_token(context, code)


def test_authenticate_bearer_rejects_link_code(context):
    assert authenticate_bearer(context.config, create_link_code(context, "someone")) is None


def test_authenticate_bearer_rejects_token_after_its_lifetime(context, monkeypatch):
    expiring, permanent = (create_token(context, CLI_ACTOR, Role.AGENT, days=n) for n in (1, None))
    assert authenticate_bearer(context.config, expiring)

    set_clock_offset(monkeypatch, hours=24.1)

    assert authenticate_bearer(context.config, expiring) is None
    assert authenticate_bearer(context.config, permanent)
    assert [token.state for token in list_tokens(context, CLI_ACTOR)] == ["expired", "active"]


def test_first_account_link_is_invalid_once_an_account_exists(context):
    code = create_first_account_link(context, CLI_ACTOR).partition("=")[2]
    create_link_code(context, "created by command")
    assert create_first_account_link(context, CLI_ACTOR) is None
    with pytest.raises(NotSignedInError, match="used already or has expired"):
        sign_in.consume_link(context, code, "intruder", ACCOUNT_PASSWORD, ADDRESS)


def test_sign_in_rejects_account_without_password(context):
    create_link_code(context, "new")
    with pytest.raises(NotSignedInError, match="password is wrong"):
        sign_in.sign_in(context, "new", "", ADDRESS)


@pytest.fixture
def limited_address(context, monkeypatch):
    """An unused IPv6 address in a /64 that has reached its limit of failures."""
    create_signed_in_account(context)
    monkeypatch.setattr(sign_in, "MAX_FAILURES_PER_ADDRESS", 2)
    for index in range(2):
        with pytest.raises(NotSignedInError, match="password is wrong"):
            sign_in.sign_in(context, f"name {index}", "wrong", f"2001:db8::{index}")
    return "2001:db8::ffff"


def test_sign_in_rate_limits_only_the_failing_network(context, limited_address):
    with pytest.raises(RateLimitError, match="15 min"):
        sign_in.sign_in(context, "someone", ACCOUNT_PASSWORD, limited_address)
    assert sign_in.sign_in(context, "someone", ACCOUNT_PASSWORD, ADDRESS)


def test_sign_in_rate_limit_ends_after_window(context, limited_address, monkeypatch):
    monkeypatch.setattr(rate_limit, "WINDOW_S", 0)
    assert sign_in.sign_in(context, "someone", ACCOUNT_PASSWORD, limited_address)


def test_remove_account_rejects_own_account(context):
    cookie = create_signed_in_account(context)
    with pytest.raises(ConflictError, match="your own account"):
        remove_account(context, authenticate_cookie(context.config, cookie), "someone")
