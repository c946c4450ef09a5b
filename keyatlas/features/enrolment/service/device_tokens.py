"""Device tokens: agent tokens that an enrollee obtains with their invitation link."""

from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.context import AppContext
from keyatlas.core.errors import ConflictError, ForbiddenError
from keyatlas.core.ledger import append_to_ledger
from keyatlas.core.names import validate_name
from keyatlas.core.permissions import ENROLLEES, Actor, Role, operation
from keyatlas.core.unit_of_work import UnitOfWork
from keyatlas.features.auth.credentials import is_token_active, issue_token
from keyatlas.features.auth.service.tokens import apply_token_revocation
from keyatlas.features.enrolment.state import get_enrollee, is_enrolment_on_hold
from store.audit.chain import AuditKind
from store.identities import Consent
from store.tokens import Token, TokenKind

MAX_DEVICE_TOKEN_COUNT = 10
_LABEL_PREFIX = "enrolled device "


@operation(ENROLLEES)
def create_device_token(context: AppContext, actor: Actor, device: str) -> str:
    """Return the secret of a new agent token for `device`, bound to the enrollee `actor`."""
    label = validate_name(_LABEL_PREFIX + device)
    with context.begin_unit_of_work(actor) as unit_of_work:
        user = get_enrollee(context.config, actor)
        if user.consent != Consent.GIVEN or is_enrolment_on_hold(context.config, user):
            raise ForbiddenError(
                "A device token requires your consent, and an enrolment that is not suspended."
            )
        if len(_list_device_tokens(context.config, user.id)) >= MAX_DEVICE_TOKEN_COUNT:
            raise ConflictError(
                f"You have {MAX_DEVICE_TOKEN_COUNT} active device tokens, which is the limit. "
                "An administrator can remove one with `keyatlas token revoke`."
            )
        token, secret = issue_token(
            unit_of_work, TokenKind.API, Role.AGENT, owner_id=user.id, label=label
        )
        unit_of_work.add_audit_event(AuditKind.TOKEN, token.id, action="created", role=Role.AGENT)
    return secret


def revoke_device_tokens(context: AppContext, unit_of_work: UnitOfWork, user_id: str) -> None:
    """Revoke every token that was obtained with an invitation link of `user_id`."""
    if device_tokens := _list_device_tokens(context.config, user_id):
        append_to_ledger(context.data_directory, [token.id for token in device_tokens])
    for token in device_tokens:
        apply_token_revocation(unit_of_work, token)


def _list_device_tokens(config: ConfigSnapshot, user_id: str) -> list[Token]:
    return [
        token
        for token in config.tokens_by_digest.values()
        if token.kind == TokenKind.API
        and token.owner_id == user_id
        and token.label.startswith(_LABEL_PREFIX)
        and is_token_active(token)
    ]
