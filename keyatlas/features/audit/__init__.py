"""The audit trail, its verification, and evidence exports for auditors."""
