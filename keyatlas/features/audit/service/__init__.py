"""Role-checked operations on the audit trail and on evidence."""
