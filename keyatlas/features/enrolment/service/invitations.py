"""Operations on invitation links and aliases."""

from collections.abc import Sequence

from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.context import AppContext
from keyatlas.core.errors import ConflictError, InvalidInputError, NotFoundError
from keyatlas.core.identifiers import generate_id
from keyatlas.core.names import normalise_name, validate_name
from keyatlas.core.permissions import ADMINS, Actor, Role, operation
from keyatlas.core.unit_of_work import UnitOfWork
from keyatlas.features.auth.credentials import is_token_active, issue_token
from keyatlas.features.enrolment.invitee_list import Invitation, Invitee
from keyatlas.features.enrolment.link_expiry import LINK_IDLE_TIMEOUT
from keyatlas.features.enrolment.service.device_tokens import revoke_device_tokens
from store import identities, tokens
from store.audit.chain import AuditKind
from store.identities import Consent, Name, NameKind, User
from store.rows import insert
from store.tokens import TokenKind

MAX_INVITEE_COUNT = 5000
MAX_ALIAS_COUNT = 20


@operation(ADMINS)
def invite_users(
    context: AppContext, actor: Actor, invitees: Sequence[Invitee], *, new_links: bool = False
) -> list[Invitation]:
    """Create any missing users, and return one invitation for each distinct user.

    It is atomic. Without `new_links`, existing links are kept, so a list can be resubmitted.
    """
    if not 0 < len(invitees) <= MAX_INVITEE_COUNT:
        raise InvalidInputError(
            f"Name 1 to {MAX_INVITEE_COUNT:,} people to invite, not {len(invitees):,}."
        )
    with context.begin_unit_of_work(actor) as unit_of_work:
        config = context.config
        config.get_password()
        registry, linked_ids = _NameRegistry(config, unit_of_work), get_linked_user_ids(config)
        user_ids = dict.fromkeys(registry.register_invitee(invitee) for invitee in invitees)
        registry.insert_rows()
        if new_links:
            linked_ids.clear()
        for user_id in (user_ids.keys() & config.invitations.keys()) - linked_ids:
            tokens.delete_owner_tokens(unit_of_work.cursor, user_id, TokenKind.INVITATION)
        return [
            Invitation(
                registry.get_name(user_id),
                None if user_id in linked_ids else _issue_link(unit_of_work, user_id),
            )
            for user_id in user_ids
        ]


@operation(ADMINS)
def reissue_link(context: AppContext, actor: Actor, name: str) -> Invitation:
    """Replace the user's link, and return the new one. Their progress is kept."""
    with context.begin_unit_of_work(actor) as unit_of_work:
        return replace_link(unit_of_work, context.config, context.config.get_user(name))


@operation(ADMINS)
def revoke_link(context: AppContext, actor: Actor, name: str) -> None:
    """Delete the user's invitation link, and revoke the device tokens obtained with any link."""
    with context.begin_unit_of_work(actor) as unit_of_work:
        user = context.config.get_user(name)
        revoke_device_tokens(context, unit_of_work, user.id)
        tokens.delete_owner_tokens(unit_of_work.cursor, user.id, TokenKind.INVITATION)
        unit_of_work.add_audit_event(AuditKind.USER, user.id, action="invitation link revoked")


@operation(ADMINS)
def add_alias(context: AppContext, actor: Actor, name: str, alias: str) -> None:
    """Make logins as `alias` count as those of the user `name`."""
    with context.begin_unit_of_work(actor) as unit_of_work:
        registry = _NameRegistry(context.config, unit_of_work)
        registry.add_alias(context.config.get_user(name).id, alias)
        registry.insert_rows()


@operation(ADMINS)
def remove_alias(context: AppContext, actor: Actor, name: str, alias: str) -> None:
    """Remove `alias` from the user `name`. Raise `NotFoundError` if it is not theirs."""
    with context.begin_unit_of_work(actor) as unit_of_work:
        user = context.config.get_user(name)
        if normalise_name(alias) not in map(
            normalise_name, context.config.aliases.get(user.id, ())
        ):
            raise NotFoundError(f"{alias!r} is not an alias of {name!r}.")
        identities.delete_alias(unit_of_work.cursor, user.id, normalise_name(alias))
        unit_of_work.add_audit_event(AuditKind.USER, user.id, action="alias removed")


def create_user(unit_of_work: UnitOfWork, config: ConfigSnapshot, name: str) -> User:
    """Store and return a user with the unused `name`, pending consent and with no link."""
    registry = _NameRegistry(config, unit_of_work)
    user_id = registry.register_invitee(Invitee(name))
    registry.insert_rows()
    return User(user_id, unit_of_work.now, Consent.PENDING)


def get_linked_user_ids(config: ConfigSnapshot) -> set[str | None]:
    """Return the ids of the users whose link has not expired."""
    return {user_id for user_id, link in config.invitations.items() if is_token_active(link)}


def replace_link(unit_of_work: UnitOfWork, config: ConfigSnapshot, user: User) -> Invitation:
    """Delete the link of `user` in `unit_of_work`, and return a new one."""
    tokens.delete_owner_tokens(unit_of_work.cursor, user.id, TokenKind.INVITATION)
    return Invitation(config.names[user.id], _issue_link(unit_of_work, user.id))


def _issue_link(unit_of_work: UnitOfWork, user_id: str) -> str:
    _, secret = issue_token(
        unit_of_work,
        TokenKind.INVITATION,
        Role.ENROLLEE,
        owner_id=user_id,
        lifetime=LINK_IDLE_TIMEOUT,
    )
    unit_of_work.add_audit_event(AuditKind.USER, user_id, action="invitation link issued")
    # Browsers do not send the fragment, so the secret stays out of proxy logs.
    return f"/enrol#{secret}"


class _NameRegistry:
    """The existing names and aliases, plus those that one unit of work adds."""

    def __init__(self, config: ConfigSnapshot, unit_of_work: UnitOfWork) -> None:
        self._unit_of_work = unit_of_work
        self._user_ids_by_name = dict(config.user_ids_by_name)
        self._names = dict(config.names)
        self._alias_counts = {
            owner_id: len(aliases) for owner_id, aliases in config.aliases.items()
        }
        self._new_users: list[User] = []
        self._new_names: list[Name] = []

    def get_name(self, user_id: str) -> str:
        return self._names[user_id]

    def register_invitee(self, invitee: Invitee) -> str:
        """Add the invitee's aliases and return their user id, creating the user if necessary."""
        name = validate_name(invitee.name)
        user_id = self._user_ids_by_name.get(normalise_name(name))
        if user_id is None:
            user_id = generate_id()
            self._names[user_id] = name
            self._new_users.append(User(user_id, self._unit_of_work.now, Consent.PENDING))
            self._add_name(NameKind.USER, name, user_id, "invited")
        for alias in invitee.aliases:
            self.add_alias(user_id, alias)
        return user_id

    def add_alias(self, user_id: str, alias: str) -> None:
        alias = validate_name(alias)
        owner_id = self._user_ids_by_name.get(normalise_name(alias))
        if owner_id == user_id:
            return
        if owner_id:
            raise ConflictError(
                f"{alias!r} already stands for {self.get_name(owner_id)!r}. Nothing changed."
            )
        self._alias_counts[user_id] = self._alias_counts.get(user_id, 0) + 1
        if self._alias_counts[user_id] > MAX_ALIAS_COUNT:
            raise InvalidInputError(
                f"{self.get_name(user_id)!r} can have at most {MAX_ALIAS_COUNT} aliases."
            )
        self._add_name(NameKind.ALIAS, alias, user_id, "alias added")

    def insert_rows(self) -> None:
        insert(self._unit_of_work.cursor, self._new_users)
        insert(self._unit_of_work.cursor, self._new_names)

    def _add_name(self, kind: NameKind, name: str, user_id: str, action: str) -> None:
        self._user_ids_by_name[normalise_name(name)] = user_id
        self._new_names.append(Name(kind, normalise_name(name), name, user_id))
        self._unit_of_work.add_audit_event(AuditKind.USER, user_id, action=action)
