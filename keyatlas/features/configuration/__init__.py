"""Settings, the target false match rate and the fixed password."""
