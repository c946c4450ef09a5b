"""The `audit` and `evidence` commands."""
