"""The database: engines, schema, migrations, queries and the audit chain."""
