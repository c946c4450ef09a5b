"""Resolves a login's `credential_id` to a stored credential, and replaces the previous one."""

from uuid import UUID

from keyatlas.core.identifiers import compute_digest
from keyatlas.core.names import normalise_name
from keyatlas.core.permissions import APPLICATIONS, Actor
from keyatlas.core.unit_of_work import UnitOfWork
from keyatlas.features.verification.credential_state import CredentialCache
from keyatlas.features.verification.schemas import LoginSubmission
from store import credentials
from store.audit.chain import AuditKind
from store.credentials import Credential, CredentialState
from store.rows import insert


def register_credential(
    unit_of_work: UnitOfWork,
    cache: CredentialCache,
    actor: Actor,
    user_id: str,
    submission: LoginSubmission,
    attempt_seq: int,
) -> int:
    """Return the `seq` of the credential of `submission`, which is `attempt_seq` if it is new.

    Only a site's server replaces the application's other credentials. Otherwise an agent token
    could delete any profile by sending a new label.
    """
    active = cache.get_credentials(unit_of_work.cursor, user_id)
    label_digest = compute_digest(user_id, submission.credential_id)
    application_digest = _compute_application_digest(user_id, submission.application)
    seq = next((each.seq for each in active if each.label_digest == label_digest), attempt_seq)
    seqs = {each.seq for each in active if each.application_digest == application_digest}
    replaced_seqs = seqs - {seq} if actor.role in APPLICATIONS else set()
    if seq not in seqs:
        fields = (user_id, label_digest, application_digest, CredentialState.ACTIVE)
        insert(unit_of_work.cursor, [Credential(seq, *fields, unit_of_work.now)])
    _replace_credentials(unit_of_work, actor, user_id, replaced_seqs)
    if replaced_seqs or seq not in seqs:
        # The reload must see the earlier logins of this batch.
        unit_of_work.flush()
        cache.invalidate([user_id])
    return seq


def replace_older_credentials(
    unit_of_work: UnitOfWork, user_id: str, credential_seq: int, application: str | None
) -> None:
    """Replace the credentials of `application` that were first used before `credential_seq`."""
    digest = _compute_application_digest(user_id, application)
    older_seqs = {
        each.seq
        for each in credentials.list_active_credentials(unit_of_work.cursor, user_id)
        if each.application_digest == digest and each.seq < credential_seq
    }
    _replace_credentials(unit_of_work, unit_of_work.actor, user_id, older_seqs)


def _replace_credentials(
    unit_of_work: UnitOfWork, actor: Actor, user_id: str, seqs: set[int]
) -> None:
    if seqs:
        credentials.set_state(unit_of_work.cursor, seqs, CredentialState.REPLACED, unit_of_work.now)
        unit_of_work.changed_user_ids.add(user_id)
        unit_of_work.add_audit_event(
            AuditKind.USER, user_id, by=actor, action="own password replaced"
        )


def _compute_application_digest(user_id: str, application: str | None) -> UUID:
    return compute_digest(user_id, normalise_name(application or ""))
