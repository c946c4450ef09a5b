"""The role-checked operations on accounts and API tokens."""
