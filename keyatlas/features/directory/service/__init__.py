"""Role-checked operations on the users that a directory manages."""
