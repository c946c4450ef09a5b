"""The `init` and `settings` commands."""
