"""The demo: enrols a dataset, then sends genuine and impostor logins through the HTTP API."""
