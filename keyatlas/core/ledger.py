"""What a restore must not undo, in a file beside the database. Each line is one of:

- the id of an erased user, a removed account or feed, or a revoked token or invitation link;
- `withdrawn:OLD:NEW`, for someone who withdrew and goes on under a new id;
- `redacted:USER:MENTION`, for a mention that was redacted when that user was erased;
- `hold:USER:REVISION:placed` or `:lifted`, where the highest revision is in force.
"""

import os
import re
from collections.abc import Iterable, Sequence

from keyatlas.core.data_directory import DataDirectory
from store.tokens import Token, TokenKind

_WITHDRAWN = "withdrawn:"
_REDACTED = "redacted:"
_HOLD = "hold:"


def read_ledger(data_directory: DataDirectory) -> set[str]:
    """Return the ledger's entries."""
    return (
        set(data_directory.erasure_ledger.read_text().split())
        if data_directory.erasure_ledger.exists()
        else set()
    )


def append_to_ledger(data_directory: DataDirectory, ids: Sequence[str]) -> None:
    """Append entries, and flush them to disk."""
    with data_directory.erasure_ledger.open("a") as ledger:
        # The line break comes first, so that a line truncated by a crash corrupts no other.
        ledger.writelines(f"\n{each}" for each in ids)
        ledger.flush()
        os.fsync(ledger.fileno())


def format_withdrawal_entry(user_id: str, successor_id: str) -> str:
    """Return the entry for a user who withdrew and continues as `successor_id`."""
    return f"{_WITHDRAWN}{user_id}:{successor_id}"


def get_withdrawn_ids(ledger: set[str]) -> set[str]:
    """Return the ids that users had before they withdrew."""
    return {ids[0] for ids in _parse_withdrawals(ledger)}


def get_erased_ids(ledger: set[str]) -> set[str]:
    """Return the ledger's entries, with every other id that an erased user has had."""
    return _expand_user_ids(ledger, ledger)


def format_redaction_entry(user_id: str, mention_id: str) -> str:
    """Return the entry for a mention that was redacted when the user was erased."""
    return f"{_REDACTED}{user_id}:{mention_id}"


def get_redacted_mention_ids(ledger: set[str], user_id: str) -> set[str]:
    """Return the ids of the mentions that were redacted when this person was erased."""
    user_ids = _expand_user_ids(ledger, {user_id})
    entries = (entry.split(":") for entry in ledger if entry.startswith(_REDACTED))
    return {fields[2] for fields in entries if len(fields) == 3 and fields[1] in user_ids}


def record_legal_hold(data_directory: DataDirectory, user_id: str, *, held: bool) -> None:
    """Append the state of a legal hold. Revisions order the lines, as clocks can jump."""
    revision, _ = _get_latest_holds(read_ledger(data_directory)).get(user_id, (0, False))
    append_to_ledger(
        data_directory, [f"{_HOLD}{user_id}:{revision + 1}:{'placed' if held else 'lifted'}"]
    )


def get_legal_holds(ledger: set[str]) -> dict[str, bool]:
    """Return whether a hold is in force, for each id of everyone who has had one."""
    return {user_id: held for user_id, (_, held) in _get_latest_holds(ledger).items()}


def record_revoked_invitations(
    data_directory: DataDirectory, before: Iterable[Token], after: Iterable[Token]
) -> None:
    """Append the ids of the invitation links that are among `before` but not among `after`."""
    invitation_ids = {token.id for token in before if token.kind == TokenKind.INVITATION}
    if revoked_ids := invitation_ids.difference(token.id for token in after):
        append_to_ledger(data_directory, sorted(revoked_ids))


def _get_latest_holds(ledger: set[str]) -> dict[str, tuple[int, bool]]:
    """If two data directories wrote the same revision, the placed hold wins."""
    latest: dict[str, tuple[int, bool]] = {}
    for entry in ledger:
        if found := re.fullmatch(rf"{_HOLD}(\w+):(\d+):(placed|lifted)", entry):
            state = (int(found[2]), found[3] == "placed")
            for user_id in _expand_user_ids(ledger, {found[1]}):
                latest[user_id] = max(state, latest.get(user_id, state))
    return latest


def _expand_user_ids(ledger: set[str], user_ids: set[str]) -> set[str]:
    """Return `user_ids` with the ids that the same people had before or after a withdrawal."""
    found, withdrawals = set(user_ids), _parse_withdrawals(ledger)
    while new_ids := {i for ids in withdrawals if not found.isdisjoint(ids) for i in ids} - found:
        found |= new_ids
    return found


def _parse_withdrawals(ledger: set[str]) -> list[list[str]]:
    return [entry.split(":")[1:] for entry in ledger if entry.startswith(_WITHDRAWN)]
