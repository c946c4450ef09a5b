"""The agent's exceptions."""


class AgentError(Exception):
    """A fatal agent error. The message gives the cause and the remedy."""


class ServerUnavailableError(AgentError):
    """The server is unreachable or overloaded. The request can be retried."""


class RequestRejectedError(AgentError):
    """The server rejected the request with the HTTP `status`. A retry would fail too."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class KeyboardUnavailableError(AgentError):
    """The agent cannot receive key events on this system."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause} You can enrol in a browser instead: open your invitation link.")
