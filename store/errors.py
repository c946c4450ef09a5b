"""The exceptions for a database that cannot be used."""


class StoreError(Exception):
    """The database cannot be opened, read or written. The message says why."""


class UnsupportedTextError(StoreError):
    """A value cannot be stored. The database itself is usable."""
