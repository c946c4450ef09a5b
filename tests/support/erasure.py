"""Erasure with every mention selected, as `keyatlas user erase --redact all` does it."""

from keyatlas.features.privacy.mentions import list_redactable_ids
from keyatlas.features.privacy.service.erasure import erase_user, preview_erasure


def erase_with_mentions(run_operation, name):
    """`run_operation` runs an operation, as `Deployment.call` does."""
    mention_ids = list_redactable_ids(run_operation(preview_erasure, name).mentions)
    return run_operation(erase_user, name, redact=mention_ids)
