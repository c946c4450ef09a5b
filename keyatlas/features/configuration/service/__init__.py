"""The role-checked operations on the configuration."""
