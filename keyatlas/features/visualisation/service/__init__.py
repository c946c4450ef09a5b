"""The role-checked operations of the visualisation feature."""
