"""The `account` and `token` commands."""
