"""An in-memory snapshot of the configuration tables, so that a login queries none of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from keyatlas.core.errors import ConflictError, NotFoundError
from keyatlas.core.names import normalise_name
from keyatlas.core.settings import Settings
from store.config_tables import ConfigTables, load_config_tables
from store.configuration import Password, ThresholdsVersion
from store.database import Cursor
from store.identities import Account, NameKind, User
from store.models import ModelState, ModelVersion
from store.policies import PolicyRow
from store.tokens import Token, TokenKind

USER_NAME_KINDS = (NameKind.USER, NameKind.ALIAS)


@dataclass(frozen=True)
class ConfigSnapshot:
    """The configuration tables as of one commit, with indexes. It is replaced, never changed.

    `model` is the current model. `names` and `aliases` are keyed by user or account id, and the
    `*_by_name` indexes by `normalise_name(name)`.
    """

    tables: ConfigTables
    settings: Settings
    password: Password | None
    thresholds: ThresholdsVersion
    model: ModelVersion | None
    users: Mapping[str, User]
    accounts: Mapping[str, Account]
    names: Mapping[str, str]
    aliases: Mapping[str, tuple[str, ...]]
    user_ids_by_name: Mapping[str, str]
    account_ids_by_name: Mapping[str, str]
    tokens_by_digest: Mapping[str, Token]

    @property
    def password_version(self) -> int:
        """The fixed password's version, or 0 if none is set."""
        return self.password.version if self.password else 0

    @cached_property
    def users_hash(self) -> int:
        """A hash that changes with any name, consent or suspension."""
        states = frozenset((user.id, user.consent, user.suspended) for user in self.users.values())
        return hash((frozenset(self.names.items()), states))

    @cached_property
    def users_by_name(self) -> list[tuple[str, User]]:
        """Each user's normalised name and record, sorted by that name."""
        named = (
            n for n in self.tables.names if n.kind == NameKind.USER and n.owner_id in self.users
        )
        sorted_names = sorted(named, key=lambda each: each.match_key)
        return [(each.match_key, self.users[each.owner_id]) for each in sorted_names]

    @cached_property
    def invitations(self) -> dict[str, Token]:
        """Each user's invitation link, live or expired, by user id."""
        links = (token for token in self.tables.tokens if token.kind == TokenKind.INVITATION)
        return {link.owner_id: link for link in links if link.owner_id}

    @cached_property
    def policies(self) -> dict[str, PolicyRow]:
        """Each application's policy, by `normalise_name(application)`."""
        return {row.id: row for row in self.tables.policies}

    def find_user(self, name: str) -> User | None:
        """Return the user with this name or alias, or None."""
        return self.users.get(self.user_ids_by_name.get(normalise_name(name), ""))

    def get_user(self, name: str) -> User:
        """Return the user with this name or alias, or raise `NotFoundError`."""
        if user := self.find_user(name):
            return user
        raise NotFoundError(f"No user is named {name!r}.")

    def find_account(self, name: str) -> Account | None:
        """Return the dashboard account with this name, or None."""
        return self.accounts.get(self.account_ids_by_name.get(normalise_name(name), ""))

    def get_account(self, name: str) -> Account:
        """Return the dashboard account with this name, or raise `NotFoundError`."""
        if account := self.find_account(name):
            return account
        raise NotFoundError(f"No dashboard account is named {name!r}.")

    @cached_property
    def labels(self) -> Mapping[str, str]:
        """The display text of each user, account and token, by id."""
        tokens = self.tokens_by_digest.values()
        token_labels = {
            each.id: f"{each.role} token {each.id} {each.label}".strip() for each in tokens
        }
        return {**token_labels, **self.names}

    def get_label(self, any_id: str) -> str:
        """Return the display text of a user, account or token, or else `any_id` itself."""
        return self.labels.get(any_id, any_id)

    def find_ids(self, name_or_id: str) -> list[str]:
        """Return `name_or_id` itself, and the ids of the users and accounts with that name."""
        key = normalise_name(name_or_id)
        named = [owner_id for owner_id, name in self.names.items() if normalise_name(name) == key]
        return [name_or_id.strip(), self.user_ids_by_name.get(key, ""), *named]

    def get_password(self) -> Password:
        """Return the fixed password. Raise `ConflictError` if its text is not set."""
        if self.password is None or self.password.text is None:
            raise ConflictError(
                "No password has been set. An administrator sets it with `keyatlas init`."
            )
        return self.password


def load_config_snapshot(cursor: Cursor) -> ConfigSnapshot:
    """Read the configuration tables and index them."""
    tables = load_config_tables(cursor)
    names = tables.names
    aliases: dict[str, tuple[str, ...]] = {}
    for entry in names:
        if entry.kind == NameKind.ALIAS:
            aliases[entry.owner_id] = (*aliases.get(entry.owner_id, ()), entry.name)
    current = (each for each in tables.models if each.state == ModelState.CURRENT)
    return ConfigSnapshot(
        tables=tables,
        settings=Settings(**tables.settings),
        password=max(tables.passwords, key=lambda row: row.version, default=None),
        thresholds=max(tables.thresholds, key=lambda row: row.version),
        model=next(current, None),
        users={user.id: user for user in tables.users},
        accounts={account.id: account for account in tables.accounts},
        names={each.owner_id: each.name for each in names if each.kind != NameKind.ALIAS},
        aliases=aliases,
        user_ids_by_name={n.match_key: n.owner_id for n in names if n.kind in USER_NAME_KINDS},
        account_ids_by_name={n.match_key: n.owner_id for n in names if n.kind == NameKind.ACCOUNT},
        tokens_by_digest={token.digest: token for token in tables.tokens},
    )
