"""Read a directory export: a list of users with optional id, e-mail and status columns."""

from dataclasses import dataclass

from capture.files.errors import UnreadableFileError
lazy from capture.files.user_list import read_user_list

_HEADINGS_BY_FIELD = {
    "Ids": ("externalid", "objectguid", "objectid", "entryuuid", "id", "employeeid"),
    "E-mail addresses": ("email", "emailaddress", "mail", "primaryemail", "workemail"),
    "States": ("active", "enabled", "accountenabled", "status"),
}
_IS_ACTIVE_BY_TEXT = {
    **dict.fromkeys(("", "true", "yes", "1", "active", "enabled"), True),
    **dict.fromkeys(("false", "no", "0", "inactive", "disabled", "suspended"), False),
    **dict.fromkeys(("deactivated", "deprovisioned"), False),
}


@dataclass(frozen=True)
class DirectoryRow:
    """One user in an export. `external_id` and `email` are empty if the export has none."""

    name: str
    external_id: str = ""
    email: str = ""
    is_active: bool = True


def read_directory_export(
    name: str, content: bytes, encoding: str | None = None, user_column: str | None = None
) -> tuple[list[DirectoryRow], list[str]]:
    """Return the export's rows, and notes on the columns that were used."""
    user_list = read_user_list(name, content, encoding, user_column, _HEADINGS_BY_FIELD)
    rows = []
    for (user, _), (external_id, email, state) in zip(
        user_list.users, user_list.extra_cells, strict=True
    ):
        if (is_active := _IS_ACTIVE_BY_TEXT.get(state.casefold())) is None:
            raise UnreadableFileError(
                f"{name}: the state {state!r} of {user!r} is neither true nor false."
            )
        rows.append(DirectoryRow(user, external_id, email, is_active))
    return rows, user_list.notes
