"""The audit hash chain, the seals on the configuration tables, and their verification."""
