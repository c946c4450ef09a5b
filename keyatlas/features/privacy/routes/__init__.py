"""HTTP routes of the privacy feature."""
