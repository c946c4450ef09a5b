"""Settings, the target false match rate (FMR) and the fixed password."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from keyatlas.core.context import AppContext, acquire_training_lock, create_thresholds_version
from keyatlas.core.errors import ConflictError, InvalidInputError
from keyatlas.core.permissions import ADMINS, ENROLLEES, STAFF, SUBMITTERS, Actor, operation
from keyatlas.core.setting_changes import apply_setting_changes
from keyatlas.core.settings import DEFAULT_PASSWORD, Settings
from keyatlas.core.unit_of_work import UnitOfWork
from store import attempts, configuration, models, profile_log
from store.audit.chain import AuditKind
from store.configuration import Password
from store.database import Cursor
from store.rows import insert, update

MIN_PASSWORD_LENGTH = 6
MAX_PASSWORD_LENGTH = 64


@dataclass(frozen=True)
class FixedPassword:
    text: str
    closing_return: bool
    key_count: int


@dataclass(frozen=True)
class Configuration:
    """The configuration in force. `key_count` without `password` came from an imported file."""

    settings: Settings
    false_match_rate: float
    accept_below: float
    flag_above: float
    password: FixedPassword | None
    key_count: int | None


@operation(STAFF)
def read_configuration(context: AppContext, actor: Actor) -> Configuration:
    """Return the settings, the thresholds and the fixed password."""
    config = context.config
    password, thresholds = config.password, config.thresholds
    return Configuration(
        settings=config.settings,
        false_match_rate=thresholds.false_match_rate,
        accept_below=thresholds.accept,
        flag_above=thresholds.flag,
        password=read_password(context, actor) if password and password.text else None,
        key_count=password.key_count if password else None,
    )


@operation(STAFF | SUBMITTERS | ENROLLEES)
def read_password(context: AppContext, actor: Actor) -> FixedPassword:
    """Return the fixed password. It is an error if its text is not set."""
    password = context.config.get_password()
    return FixedPassword(password.text or "", password.closing_return, password.key_count)


@operation(ADMINS)
def change_settings(context: AppContext, actor: Actor, changes: Mapping[str, Any]) -> None:
    """Apply `changes` atomically: `Settings` fields and `false_match_rate`, typed or as text."""
    changes = dict(changes)
    with context.begin_unit_of_work(actor) as unit_of_work:
        if "false_match_rate" in changes:
            _set_false_match_rate(context, unit_of_work, changes.pop("false_match_rate"))
        before = context.config.settings.model_dump()
        after = apply_setting_changes(context.config.settings, changes).model_dump()
        for name in changes:
            if after[name] != before[name]:
                configuration.write_setting(unit_of_work.cursor, name, after[name])
                unit_of_work.add_audit_event(
                    AuditKind.SETTINGS, setting=name, was=before[name], now=after[name]
                )


@operation(ADMINS)
def set_password(
    context: AppContext,
    actor: Actor,
    text: str,
    *,
    closing_return: bool = True,
    start_again: bool = False,
) -> None:
    """Set the fixed password. Replacing one with enrolled users requires `start_again`.

    A new password version discards the current model, and every user must enrol again.
    """
    # Recorders count the characters of the NFC form.
    text = unicodedata.normalize("NFC", text)
    if not MIN_PASSWORD_LENGTH <= len(text) <= MAX_PASSWORD_LENGTH:
        raise InvalidInputError(
            f"The password needs {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH} characters."
        )
    if not text.isprintable():
        raise InvalidInputError(
            "The password can hold only characters that can be typed and shown."
        )
    previous = context.config.password
    if text != text.strip() and not (previous and previous.text == text):
        raise InvalidInputError(
            "The password cannot begin or end with a space, which nobody would see."
        )
    key_count = len(text) + closing_return
    with acquire_training_lock(context), context.begin_unit_of_work(actor) as unit_of_work:
        current = context.config.password
        if current and not start_again:
            if (current.text, current.closing_return) == (text, closing_return):
                return
            if current.key_count == key_count and _is_text_editable(unit_of_work.cursor, current):
                configuration.set_password_text(
                    unit_of_work.cursor, current.version, text, closing_return
                )
                unit_of_work.add_audit_event(
                    AuditKind.SETTINGS, setting="password", version=current.version
                )
                return
        if (
            current
            and not start_again
            and profile_log.get_profile_sizes(unit_of_work.cursor, current.version)
        ):
            raise ConflictError(
                f"People are enrolled on another password, of {current.key_count} keys. "
                "Changing it makes everyone enrol again. To go ahead, choose to start again "
                "(`--start-again` on the command line)."
            )
        add_password(context, unit_of_work, text, closing_return, key_count)


def add_password(
    context: AppContext,
    unit_of_work: UnitOfWork,
    text: str | None,
    closing_return: bool,
    key_count: int,
) -> Password:
    """Store and return a new password version. Retire the model and reset enrolment flags."""
    version = context.config.password_version + 1
    password = Password(version, text, closing_return, key_count, unit_of_work.now)
    insert(unit_of_work.cursor, [password])
    models.retire_current_model(unit_of_work.cursor)
    for user in context.config.users.values():
        if user.confirmed or user.top_up_until:
            update(unit_of_work.cursor, replace(user, confirmed=False, top_up_until=0))
    unit_of_work.add_audit_event(
        AuditKind.SETTINGS, setting="password", version=version, key_count=key_count
    )
    return password


def _is_text_editable(cursor: Cursor, password: Password) -> bool:
    """Return whether the text was never confirmed: an import omits it, or assumes the default."""
    return password.text is None or (
        password.text == DEFAULT_PASSWORD
        and attempts.are_all_attempts_imported(cursor, password.version)
    )


def _set_false_match_rate(context: AppContext, unit_of_work: UnitOfWork, rate: Any) -> None:
    current = context.config.thresholds
    try:
        version = create_thresholds_version(current.version + 1, float(rate))
    except (ValueError, TypeError) as error:
        raise InvalidInputError("false_match_rate: must be a number from 0.001 to 0.1.") from error
    if version.false_match_rate != current.false_match_rate:
        insert(unit_of_work.cursor, [version])
        unit_of_work.add_audit_event(
            AuditKind.SETTINGS,
            setting="false_match_rate",
            was=current.false_match_rate,
            now=version.false_match_rate,
            thresholds_version=version.version,
        )
