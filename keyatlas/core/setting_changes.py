"""Validation of changes to the settings."""

from collections.abc import Mapping
from typing import Any

from pydantic import HttpUrl, TypeAdapter, ValidationError

from keyatlas.core.errors import InvalidInputError
from keyatlas.core.settings import Settings
from keyatlas.core.validation import format_validation_errors

_HTTP_URL = TypeAdapter(HttpUrl)


def apply_setting_changes(
    current: Settings, changes: Mapping[str, Any], labels: Mapping[str, str] | None = None
) -> Settings:
    """Return `current` with `changes`, which may be values or text.

    Raises `InvalidInputError`, which names each invalid setting, by its entry in `labels` if any.
    """
    labels = labels or {}
    try:
        changed = Settings(**{**current.model_dump(), **changes})
    except ValidationError as error:
        errors = [
            {**detail, "loc": [labels.get(str(name), name) for name in detail["loc"]]}
            for detail in error.errors()
        ]
        raise InvalidInputError(format_validation_errors(errors)) from error
    # Checked here and not by `Settings`, which must load every value that was ever stored.
    if changed.public_url not in ("", current.public_url):
        try:
            _HTTP_URL.validate_python(changed.public_url)
        except ValidationError as error:
            label = labels.get("public_url", "public_url")
            raise InvalidInputError(
                f"{label}: must have a valid host name or IP address."
            ) from error
    return changed
