"""The cached data that the Live page and the wall poll."""
