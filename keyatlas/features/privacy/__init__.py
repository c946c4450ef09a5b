"""Consent, withdrawal, erasure, retention, personal data export and backup."""
