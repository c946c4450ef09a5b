"""Verification: deciding login attempts against profiles, and re-deriving past decisions."""
