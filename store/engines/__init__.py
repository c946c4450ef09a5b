"""The implementations of `store.database.Database`."""
