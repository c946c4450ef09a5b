"""Roles, and the `operation` decorator that enforces them for every page, route and command."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import wraps
from typing import Any, Concatenate, Protocol

from keyatlas.core.errors import ForbiddenError


class Role(StrEnum):
    """What an actor is permitted to do."""

    # Any process that can read the data directory: a command, or the server's scheduler.
    OWNER = "owner"
    ADMIN = "admin"
    ANALYST = "analyst"
    AUDITOR = "auditor"
    AGENT = "agent"
    # A site's server, which has checked the password and any other factor.
    APPLICATION = "application"
    # An identity provider that creates, renames and removes users by SCIM.
    DIRECTORY = "directory"
    # The holder of one user's invitation link.
    ENROLLEE = "enrollee"
    # A wall display, which is shown no names.
    WALL = "wall"


OWNERS = frozenset({Role.OWNER})
ADMINS = OWNERS | {Role.ADMIN}
ANALYSTS = ADMINS | {Role.ANALYST}
STAFF = ANALYSTS | {Role.AUDITOR}
APPLICATIONS = ADMINS | {Role.APPLICATION}
SUBMITTERS = ANALYSTS | {Role.AGENT, Role.APPLICATION}
PROVISIONERS = ADMINS | {Role.DIRECTORY}
WATCHERS = STAFF | {Role.WALL}
ENROLLEES = frozenset({Role.ENROLLEE})


@dataclass(frozen=True)
class Actor:
    """The caller of an operation. `id` is an account's, an API token's or an enrollee's user id.

    `bound_user_id` is the only user for whom an API token may submit, if it is bound to one.
    """

    id: str
    role: Role
    bound_user_id: str | None = None


CLI_ACTOR = Actor("command-line", Role.OWNER)
SERVER_ACTOR = Actor("server", Role.OWNER)

# One use case. `Context` is `AppContext`, or the subclass that has the state it needs.
type Operation[Context, **P, R] = Callable[Concatenate[Context, Actor, P], R]

_roles_by_operation: dict[Callable[..., Any], frozenset[Role]] = {}


class _OperationDecorator(Protocol):
    def __call__[Context, **P, R](
        self, function: Operation[Context, P, R], /
    ) -> Operation[Context, P, R]: ...


def operation(roles: frozenset[Role]) -> _OperationDecorator:
    """Return a decorator that raises `ForbiddenError` unless the actor's role is in `roles`."""

    def decorator[Context, **P, R](function: Operation[Context, P, R]) -> Operation[Context, P, R]:
        @wraps(function)
        def wrapper(context: Context, actor: Actor, /, *args: P.args, **kwargs: P.kwargs) -> R:
            if actor.role not in roles:
                action = function.__name__.replace("_", " ")
                raise ForbiddenError(f"The {actor.role} role may not do this ({action}).")
            return function(context, actor, *args, **kwargs)

        _roles_by_operation[wrapper] = roles
        return wrapper

    return decorator


def get_allowed_roles(function: Callable[..., Any]) -> frozenset[Role]:
    """Return the roles that may call `function`, or none if it is not an operation."""
    return _roles_by_operation.get(function, frozenset())
