"""The `model` and `evaluate` commands."""
