"""Dimensionality reduction methods, and metrics of projection quality."""
