"""A small network that compares a probe with a few attempts at a password of any length."""
