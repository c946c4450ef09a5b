"""Accuracy reports: a self-contained HTML page, JSON, and a summary for the terminal."""
