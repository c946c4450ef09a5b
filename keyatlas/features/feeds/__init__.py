"""OCSF events by webhook, file and cursor, and Prometheus metrics."""
