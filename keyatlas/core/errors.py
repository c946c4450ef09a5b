"""Errors whose message is written for the user. Each has the HTTP status that reports it."""

from store.errors import StoreError


class KeyatlasError(Exception):
    """The base class, and the error for a failure that fits none of the subclasses."""

    http_status = 400


class NotSignedInError(KeyatlasError):
    """The credential is missing, wrong or expired."""

    http_status = 401


class ForbiddenError(KeyatlasError):
    """The actor is not permitted to do this."""

    http_status = 403


class NotFoundError(KeyatlasError):
    """The named object does not exist."""

    http_status = 404


class ConflictError(KeyatlasError):
    """The request is valid, but not in the current state."""

    http_status = 409


class InvalidInputError(KeyatlasError):
    """An argument or an uploaded file is invalid."""

    http_status = 422


class RateLimitError(KeyatlasError):
    """The caller has exceeded a rate limit."""

    http_status = 429


class UnavailableError(KeyatlasError):
    """A temporary failure: the same request may succeed later."""

    http_status = 503


# Shown on a page as they are. `StoreError` covers a full disk, for example.
USER_FACING_ERRORS = (KeyatlasError, StoreError)
# Passed from a job or another process to its caller. Any other error is a bug, and is logged.
REPORTABLE_ERRORS = (*USER_FACING_ERRORS, OSError)
