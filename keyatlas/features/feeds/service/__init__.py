"""The role-checked operations on feeds and metrics."""
