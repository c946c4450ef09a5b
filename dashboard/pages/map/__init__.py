"""The Map page and its views."""
