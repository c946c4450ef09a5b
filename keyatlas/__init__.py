"""The application, and its Python API. The API's imports are lazy, so this import is fast."""

lazy from keyatlas.estimator.frames import read_attempts
lazy from keyatlas.estimator.verifier import KeystrokeVerifier

__all__ = ["KeystrokeVerifier", "read_attempts"]
