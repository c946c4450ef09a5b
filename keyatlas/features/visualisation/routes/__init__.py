"""The HTTP routes of the visualisation feature."""
