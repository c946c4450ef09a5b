"""Accounts, API tokens and sign-in."""
