"""Erasure, expiry and redaction: the only code that deletes or rewrites audited data."""
