"""The Python API: a scikit-learn estimator that needs no data directory or server."""
