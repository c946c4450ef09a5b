"""The default data directory, which the agent and the server share."""

import os
from pathlib import Path

from platformdirs import user_data_path

HOME_VARIABLE = "KEYATLAS_HOME"


def get_default_data_path() -> Path:
    """Return `$KEYATLAS_HOME`, or else the platform's user data directory."""
    return Path(os.environ.get(HOME_VARIABLE) or user_data_path("keyatlas", appauthor=False))
