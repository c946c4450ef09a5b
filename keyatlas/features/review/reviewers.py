"""Rules shared by reviews and snoozes: separation of duties, and erasable notes."""

from collections.abc import Sequence

from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.errors import InvalidInputError
from keyatlas.core.unit_of_work import UnitOfWork
from store.audit import chain
from store.audit.chain import AuditKind

MAX_NOTE_LENGTH = 4000
SELF_REVIEW_MESSAGE = "Nobody reviews their own logins. Ask a colleague."


def find_actor_user_id(config: ConfigSnapshot, actor_id: str) -> str | None:
    """Return the id of the user whose name or alias is this account's name or token's label."""
    labels = (token.label for token in config.tokens_by_digest.values() if token.id == actor_id)
    user = config.find_user(config.names.get(actor_id) or next(labels, ""))
    return user.id if user else None


def is_own_user(config: ConfigSnapshot, actor_id: str, user_id: str | None) -> bool:
    """Return whether `user_id` is the same person as the account or token `actor_id`."""
    return user_id is not None and find_actor_user_id(config, actor_id) == user_id


def validate_note(note: str) -> str:
    """Return `note` stripped. Raise `InvalidInputError` if it is too long or not valid Unicode."""
    note = note.strip()
    if len(note) > MAX_NOTE_LENGTH:
        raise InvalidInputError(
            f"The note has {len(note):,} characters; the limit is {MAX_NOTE_LENGTH:,}."
        )
    if any("\ud800" <= character <= "\udfff" for character in note):
        raise InvalidInputError("The note is not valid Unicode text.")
    return note


def record_notes(
    unit_of_work: UnitOfWork, note: str, subjects: Sequence[tuple[str | None, int | None]]
) -> Sequence[int | None]:
    """Add one annotation for each (user id, attempt seq), and return their audit record seqs.

    Must precede other audit events in `unit_of_work`. Each note has a record of its own, so that
    erasure can redact it without touching the review. An empty note gives None for each subject.
    """
    if not note:
        return [None] * len(subjects)
    first_seq = chain.get_chain_head(unit_of_work.cursor).seq + 1
    for user_id, attempt_seq in subjects:
        unit_of_work.add_audit_event(AuditKind.ANNOTATION, user_id, attempt=attempt_seq, note=note)
    return range(first_seq, first_seq + len(subjects))
