"""The unauthenticated operations: signing in and out, and using a one-time link."""

import threading
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import cache
from ipaddress import IPv6Address, IPv6Network
from unicodedata import normalize

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from keyatlas.core.errors import InvalidInputError, NotSignedInError
from keyatlas.core.identifiers import generate_id
from keyatlas.core.names import normalise_name
from keyatlas.core.permissions import Actor, Role
from keyatlas.core.unit_of_work import UnitOfWork
from keyatlas.features.auth.context import AuthContext
from keyatlas.features.auth.credentials import find_active_token, issue_token
from keyatlas.features.auth.service.accounts import add_account
from store import tokens
from store.audit.chain import AuditKind
from store.identities import Account
from store.rows import update
from store.tokens import Token, TokenKind

MIN_PASSWORD_LENGTH = 12
MIN_DISTINCT_CHARACTERS = 5
INVALID_CREDENTIALS_MESSAGE = "The name or the password is wrong."
MAX_FAILURES_PER_NAME = 5
MAX_FAILURES_PER_ADDRESS = 30
ANONYMOUS_ACTOR = Actor("nobody", Role.AGENT)

_hasher = PasswordHasher()
# Each Argon2 hash uses 64 MB of memory.
_hash_slots = threading.Semaphore(2)


def sign_in(
    context: AuthContext, name: str, password: str, address: str, new_password: str | None = None
) -> str:
    """Verify the credentials, and return the secret for the browser's cookie.

    `new_password` replaces the password and ends the account's other sign-ins. Raise
    `NotSignedInError` for invalid credentials, and `RateLimitError` after too many failures.
    """
    if new_password is not None:
        _validate_password(context, name, new_password)
    rate_limiter = context.sign_in_limiter
    name_key, address_key = _build_name_key(name), f"address {_get_client_network(address)}"
    limits = {name_key: MAX_FAILURES_PER_NAME, address_key: MAX_FAILURES_PER_ADDRESS}
    rate_limiter.consume(limits, "failed sign-ins")
    account = context.config.find_account(name)
    # Rejecting an unknown name takes as long as rejecting a wrong password.
    is_valid = _verify_password(account.password_hash if account else None, password)
    if account is None or not is_valid:
        with context.begin_unit_of_work(ANONYMOUS_ACTOR, alters_config=False) as unit_of_work:
            # `name` is not recorded, because users mistype their password into that field.
            subject_id = account.id if account else None
            unit_of_work.add_audit_event(
                AuditKind.SIGN_IN, subject_id, action="failed", address=address
            )
        raise NotSignedInError(INVALID_CREDENTIALS_MESSAGE)
    rate_limiter.reset(name_key)
    rate_limiter.release(address_key)
    new_hash = None if new_password is None else _hash_password(new_password)
    with context.begin_unit_of_work(Actor(account.id, Role(account.role))) as unit_of_work:
        # The account may have been removed, or given a new password, during the hashing.
        if context.config.accounts.get(account.id) != account:
            raise NotSignedInError(INVALID_CREDENTIALS_MESSAGE)
        if new_hash:
            _set_password(unit_of_work, account, new_hash)
        return create_session(context, unit_of_work, account, address)


def get_link_token(context: AuthContext, code: str) -> Token:
    """Return the token of the one-time link `code`. Raise `NotSignedInError` if it is invalid."""
    link = find_active_token(context.config, code, [TokenKind.LINK])
    if link is None or (link.owner_id is None and context.config.accounts):
        raise NotSignedInError(
            "This link was used already or has expired. `keyatlas account link` prints a new one."
        )
    return link


def consume_link(
    context: AuthContext, code: str, name: str, password: str | None, address: str
) -> str:
    """Set the account's password, sign in, and return the secret for the browser's cookie.

    The first link of a deployment creates the administrator `name`. `password` is None for a demo's
    link, which only signs in.
    """
    name = context.config.names.get(get_link_token(context, code).owner_id or "", name)
    if password is not None:
        _validate_password(context, name, password)
    password_hash = None if password is None else _hash_password(password)
    with context.begin_unit_of_work(ANONYMOUS_ACTOR) as unit_of_work:
        link = get_link_token(context, code)
        tokens.delete_token(unit_of_work.cursor, link.id)
        if link.owner_id is None:
            account = add_account(context, unit_of_work, name, Role.ADMIN)
        else:
            account = context.config.accounts[link.owner_id]
        unit_of_work.actor = Actor(account.id, Role(account.role))
        if password_hash:
            _set_password(unit_of_work, account, password_hash)
        context.sign_in_limiter.reset(_build_name_key(name))
        return create_session(context, unit_of_work, account, address)


def sign_out(context: AuthContext, secret: str) -> None:
    """End the sign-in with the cookie `secret`, if it is active."""
    token = find_active_token(context.config, secret, [TokenKind.SIGN_IN])
    if token and token.owner_id:
        with context.begin_unit_of_work(Actor(token.owner_id, Role(token.role))) as unit_of_work:
            tokens.delete_token(unit_of_work.cursor, token.id)
            unit_of_work.add_audit_event(AuditKind.SIGN_IN, token.owner_id, action="signed out")


def create_session(
    context: AuthContext,
    unit_of_work: UnitOfWork,
    account: Account,
    address: str,
    lifetime: timedelta | None = None,
) -> str:
    """Sign `account` in for `lifetime` or `sign_in_hours`, and return the cookie's secret."""
    lifetime = lifetime or timedelta(hours=context.config.settings.sign_in_hours)
    tokens.delete_expired_tokens(unit_of_work.cursor, unit_of_work.now)
    _, secret = issue_token(
        unit_of_work, TokenKind.SIGN_IN, account.role, owner_id=account.id, lifetime=lifetime
    )
    unit_of_work.add_audit_event(AuditKind.SIGN_IN, account.id, action="signed in", address=address)
    return secret


def _set_password(unit_of_work: UnitOfWork, account: Account, password_hash: str) -> None:
    update(unit_of_work.cursor, replace(account, password_hash=password_hash))
    for kind in (TokenKind.SIGN_IN, TokenKind.LINK):
        tokens.delete_owner_tokens(unit_of_work.cursor, account.id, kind)
    unit_of_work.add_audit_event(AuditKind.ACCOUNT, account.id, action="password set")


def _validate_password(context: AuthContext, name: str, password: str) -> None:
    if len(password) < MIN_PASSWORD_LENGTH:
        raise InvalidInputError(f"The password needs at least {MIN_PASSWORD_LENGTH} characters.")
    if (
        normalise_name(password) == normalise_name(name)
        or len(set(password)) < MIN_DISTINCT_CHARACTERS
    ):
        raise InvalidInputError("That password is too easy to guess. Try a few unrelated words.")
    if (fixed := context.config.password) and password == fixed.text:
        raise InvalidInputError(
            "That is the fixed password, which everyone enrolled knows. Choose another."
        )


def _get_client_network(address: str) -> str:
    """Return the rate-limit scope of `address`: for IPv6 its /64, which one client controls."""
    with suppress(ValueError):
        parsed = IPv6Address(address)
        return str(parsed.ipv4_mapped or IPv6Network((int(parsed), 64), strict=False))
    return address


def _build_name_key(name: str) -> str:
    return f"name {normalise_name(name)}"


def _hash_password(password: str) -> str:
    with _hash_slots:
        return _hasher.hash(normalize("NFC", password))


def _verify_password(password_hash: str | None, password: str) -> bool:
    password_hash = password_hash or _get_dummy_hash()
    with _hash_slots, suppress(VerificationError):
        return _hasher.verify(password_hash, normalize("NFC", password))
    return False


@cache
def _get_dummy_hash() -> str:
    return _hash_password(generate_id())
