"""Users, dashboard accounts, the one table that holds their names, and erased users' ids."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from store.database import Cursor
from store.rows import Row, select


class Consent(StrEnum):
    PENDING = "pending"
    GIVEN = "given"
    DECLINED = "declined"
    # The timings came from a file, so the operator is responsible for consent.
    IMPORTED = "imported"
    # Withdrawn through the invitation link, and not yet approved by an administrator.
    WITHDRAWAL_PENDING = "withdrawal_pending"


class NameKind(StrEnum):
    USER = "user"
    ALIAS = "alias"
    ACCOUNT = "account"
    # A removed account, whose name the audit trail still needs.
    FORMER_ACCOUNT = "former_account"


@dataclass(frozen=True)
class Name(Row):
    """The name or alias of a user or account. `match_key` is its normalised form."""

    TABLE = "names"
    kind: str
    match_key: str
    name: str
    owner_id: str


@dataclass(frozen=True)
class User(Row):
    """A person whose typing is verified."""

    TABLE = "users"
    id: str
    created_at: datetime
    consent: str
    confirmed: bool = False
    suspended: bool = False
    frozen: bool = False
    legal_hold: bool = False
    enrolment_round: int = 1
    top_up_until: int = 0
    withdrawn_at: datetime | None = None
    enrolment_blocked_at: datetime | None = None

    @property
    def has_opted_out(self) -> bool:
        """Whether the user declined or withdrew, with or without an administrator's approval."""
        return self.consent in (Consent.DECLINED, Consent.WITHDRAWAL_PENDING)


@dataclass(frozen=True)
class Account(Row):
    """A dashboard account. `password_hash` is None until a one-time link is used.

    `sso_subject` identifies an account of the identity provider, which never has a password.
    """

    TABLE = "accounts"
    id: str
    role: str
    password_hash: str | None
    created_at: datetime
    sso_subject: str | None = None


@dataclass(frozen=True)
class Erasure(Row):
    """One erasure. `id` is the erased user's random id."""

    TABLE = "erasures"
    id: str
    requested_at: datetime
    finished_at: datetime | None = None


def load_users(cursor: Cursor) -> list[User]:
    """Return every user."""
    return select(cursor, User)


def load_accounts(cursor: Cursor) -> list[Account]:
    """Return every account, oldest first."""
    return select(cursor, Account, "ORDER BY created_at")


def load_names(cursor: Cursor) -> list[Name]:
    """Return every name and alias."""
    return select(cursor, Name)


def list_erasure_rows(cursor: Cursor) -> list[Erasure]:
    """Return every erasure, oldest first."""
    return select(cursor, Erasure, "ORDER BY requested_at")


def filter_users_with_timings(cursor: Cursor, user_ids: list[str]) -> list[str]:
    """Return those of `user_ids` who have stored timings."""
    query = """
        SELECT DISTINCT user_id FROM attempts
        WHERE user_id IN ? AND (timings IS NOT NULL OR secret_digest IS NOT NULL)
    """
    return [user_id for (user_id,) in cursor.execute(query, [user_ids]).fetchall()]


def delete_alias(cursor: Cursor, user_id: str, match_key: str) -> None:
    """Delete the user's alias with `match_key`."""
    cursor.execute(
        "DELETE FROM names WHERE kind = 'alias' AND owner_id = ? AND match_key = ?",
        [user_id, match_key],
    )


def delete_user_name(cursor: Cursor, user_id: str) -> None:
    """Delete the user's name, and keep their aliases."""
    cursor.execute("DELETE FROM names WHERE kind = 'user' AND owner_id = ?", [user_id])


def delete_account(cursor: Cursor, account_id: str) -> None:
    """Delete the account and its tokens. Its name remains, for the audit trail."""
    cursor.execute("DELETE FROM accounts WHERE id = ?", [account_id])
    cursor.execute("DELETE FROM tokens WHERE owner_id = ?", [account_id])
    cursor.execute("UPDATE names SET kind = 'former_account' WHERE owner_id = ?", [account_id])


def delete_former_account_name(cursor: Cursor, account_id: str) -> None:
    """Delete the name of a removed account."""
    cursor.execute("DELETE FROM names WHERE kind = 'former_account' AND owner_id = ?", [account_id])
