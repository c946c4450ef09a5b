"""The Try a login page."""
