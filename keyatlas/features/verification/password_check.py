"""Checks that a file's attempts are of the fixed password."""

from capture.files.key_labels import RETURN, KeyCharacters, find_key_mismatch
from capture.files.table import AttemptTable
from keyatlas.core.errors import ConflictError
from keyatlas.features.configuration.service.settings import FixedPassword
from store.configuration import Password


def find_password_mismatch(
    characters: KeyCharacters | None, text: str, closing_return: bool
) -> int | None:
    """Return the index of the first named key that is not the password's, or None."""
    expected = text + RETURN * closing_return
    return find_key_mismatch(characters, expected) if characters else None


def require_same_password(table: AttemptTable, password: Password | FixedPassword) -> None:
    """Raise `ConflictError` unless the table's key count and named keys match `password`."""
    if password.key_count != table.key_count:
        raise ConflictError(
            f"The file's attempts have {table.key_count} keys, but the fixed password has "
            f"{password.key_count}."
        )
    if password.text is None:
        return
    index = find_password_mismatch(table.characters, password.text, password.closing_return)
    if index is not None:
        raise ConflictError(
            f"The keys that the file names do not spell the fixed password, {password.text!r}: "
            f"key {index + 1} differs. Use a file of that password, or set the file's with "
            "`keyatlas init --password`."
        )
