"""Routes that invite and manage users. `name` in a path can also be an alias."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query
from pydantic import AwareDatetime, BaseModel, ConfigDict, StrictBool

from keyatlas.core.http.caller import Caller
from keyatlas.core.http.server_context import get_server_context
from keyatlas.core.names import MAX_NAME_LENGTH
from keyatlas.features.enrolment.invitee_list import Invitation, Invitee
from keyatlas.features.enrolment.service import invitations, users
from keyatlas.features.enrolment.service.roster import (
    Person,
    PersonDetail,
    list_people,
    read_person,
)
from keyatlas.features.verification.service import profiles
from keyatlas.features.verification.service.connection_check import (
    ConnectionCheck,
    check_connection,
)

ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    404: {"description": "No such user, alias or sitting"},
    409: {"description": "Not possible in the present state"},
}
router = APIRouter(tags=["people"], responses=ERROR_RESPONSES)
USER_PATH = "/people/{name:path}"


@dataclass(frozen=True)
class Link:
    """`link` is shown once. It is null for someone who has one already."""

    name: str
    link: str | None

    @classmethod
    def from_invitation(cls, invitation: Invitation) -> Link:
        """Return `invitation` with an absolute URL."""
        return cls(invitation.name, invitation.path and get_server_context().url + invitation.path)


@dataclass(frozen=True)
class People:
    """`next` is null on the last page."""

    items: list[Person]
    next: str | None


class UserUpdate(BaseModel):
    model_config = ConfigDict(extra="forbid")

    confirmed: StrictBool | None = None
    suspended: StrictBool | None = None
    frozen: StrictBool | None = None


@router.get("/people", operation_id="get_people_api_v1_people_get")
def get_people(
    caller: Caller,
    cursor: Annotated[
        str, Query(max_length=MAX_NAME_LENGTH, description="`next` from the page before")
    ] = "",
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> People:
    """List users with their progress, in name order and a page at a time."""
    page = caller.run(list_people, after=cursor, limit=limit + 1)
    return People(page[:limit], page[limit - 1].name if len(page) > limit else None)


@router.post("/invitations", operation_id="post_invitations_api_v1_invitations_post")
def post_invitations(
    people: Annotated[list[Invitee], Body(embed=True)], caller: Caller
) -> list[Link]:
    """Invite all of these people, or none. Whoever has a link keeps it."""
    return [
        Link.from_invitation(invitation)
        for invitation in caller.run(invitations.invite_users, people)
    ]


@router.get("/connection-check", operation_id="get_connection_check_api_v1_connection_check_get")
def get_connection_check(caller: Caller) -> ConnectionCheck:
    """List recent unscored logins, with their causes."""
    return caller.run(check_connection)


@router.get(USER_PATH, operation_id="get_person_api_v1_people__name__get")
def get_person(name: str, caller: Caller) -> PersonDetail:
    """Return one user, with their sittings."""
    return caller.run(read_person, name)


@router.patch(USER_PATH, operation_id="patch_person_api_v1_people__name__patch")
def patch_person(name: str, update: UserUpdate, caller: Caller) -> PersonDetail:
    """Confirm who enrolled, suspend, or freeze the profile. `false` undoes each."""
    # In this order only the first requested change can fail, so none is applied partially.
    if update.confirmed is not None:
        caller.run(users.confirm_user, name, confirmed=update.confirmed)
    if update.suspended is not None:
        caller.run(users.suspend_user, name, suspended=update.suspended)
    if update.frozen is not None:
        caller.run(profiles.freeze_profile, name, frozen=update.frozen)
    return caller.run(read_person, name)


@router.post(f"{USER_PATH}/link", operation_id="post_link_api_v1_people__name__link_post")
def post_link(name: str, caller: Caller) -> Link:
    """Replace the invitation link. Progress is kept."""
    return Link.from_invitation(caller.run(invitations.reissue_link, name))


@router.delete(
    f"{USER_PATH}/link",
    status_code=204,
    operation_id="delete_link_api_v1_people__name__link_delete",
)
def delete_link(name: str, caller: Caller) -> None:
    """Revoke the invitation link."""
    caller.run(invitations.revoke_link, name)


@router.post(
    f"{USER_PATH}/aliases",
    status_code=204,
    operation_id="post_alias_api_v1_people__name__aliases_post",
)
def post_alias(name: str, alias: Annotated[str, Body(embed=True)], caller: Caller) -> None:
    """Let logins under another spelling count as this person's."""
    caller.run(invitations.add_alias, name, alias)


@router.delete(
    f"{USER_PATH}/aliases",
    status_code=204,
    operation_id="delete_alias_api_v1_people__name__aliases_delete",
)
def delete_alias(name: str, alias: str, caller: Caller) -> None:
    """Remove an alias."""
    caller.run(invitations.remove_alias, name, alias)


@router.post(
    f"{USER_PATH}/top-up",
    status_code=204,
    operation_id="post_top_up_api_v1_people__name__top_up_post",
)
def post_top_up(
    name: str, caller: Caller, count: Annotated[int, Body(embed=True)] = users.DEFAULT_TOP_UP_COUNT
) -> None:
    """Allow more repetitions, as on another keyboard."""
    caller.run(users.allow_top_up, name, count)


@router.delete(
    USER_PATH + "/sittings/{number}",
    status_code=204,
    operation_id="delete_sitting_api_v1_people__name__sittings__number__delete",
)
def delete_sitting(name: str, number: int, caller: Caller) -> None:
    """Retract one sitting from the profile."""
    caller.run(users.discard_sitting, name, number)


@router.post(
    f"{USER_PATH}/rollback", operation_id="post_rollback_api_v1_people__name__rollback_post"
)
def post_rollback(
    name: str, caller: Caller, since: Annotated[AwareDatetime | None, Body(embed=True)] = None
) -> dict[str, int]:
    """Retract the logins learned from `since` on, or all of them. The enrolment is kept."""
    return {"forgotten": caller.run(profiles.roll_back_profile, name, since)}


@router.post(f"{USER_PATH}/reset", operation_id="post_reset_api_v1_people__name__reset_post")
def post_reset(name: str, caller: Caller) -> Link:
    """Empty the profile, so that the person enrols again with the new link."""
    return Link.from_invitation(caller.run(users.reset_enrolment, name))
