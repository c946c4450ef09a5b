"""Reads a list of users to invite, and formats their links as CSV."""

from collections.abc import Iterable
from dataclasses import dataclass

from capture.files.errors import UnreadableFileError
from keyatlas.core.errors import InvalidInputError
from keyatlas.core.spreadsheet import to_csv
lazy from capture.files.user_list import read_user_list

MAX_LIST_BYTES = 2_000_000


@dataclass(frozen=True)
class Invitee:
    """A user to invite, with their aliases."""

    name: str
    aliases: tuple[str, ...] = ()


@dataclass(frozen=True)
class Invitation:
    """The path of a user's new link, or None if their existing link is unchanged.

    `path` contains the secret, which is not stored and cannot be shown again.
    """

    name: str
    path: str | None


@dataclass(frozen=True)
class InviteeList:
    """`notes` names the columns that were used and the lines that were skipped."""

    invitees: list[Invitee]
    notes: list[str]


def read_invitees(
    file_name: str, content: bytes, encoding: str | None = None, user_column: str | None = None
) -> InviteeList:
    """Read one name a line, or a table with a user column and any that begin with `alias`."""
    if len(content) > MAX_LIST_BYTES:
        raise InvalidInputError(f"{file_name} is past the limit of {MAX_LIST_BYTES / 1e6:g} MB.")
    try:
        user_list = read_user_list(file_name, content, encoding, user_column)
    except UnreadableFileError as error:
        raise InvalidInputError(str(error)) from error
    return InviteeList([Invitee(*user) for user in user_list.users], user_list.notes)


def format_links_csv(invitations: Iterable[Invitation], base_url: str) -> str:
    """Return a `user,link` CSV of the new links, each prefixed with `base_url`."""
    rows = [
        (invitation.name, base_url + invitation.path)
        for invitation in invitations
        if invitation.path
    ]
    return to_csv(["user", "link"], rows)
