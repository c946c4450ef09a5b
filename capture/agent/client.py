"""The agent's HTTP client for the keyatlas API."""

from dataclasses import dataclass

from .connection import REQUEST_TIMEOUT_S, ApiConnection, JsonObject


@dataclass(frozen=True)
class AgentPassword:
    """The fixed password. Its field names are JSON keys in the agent's stored files."""

    text: str
    closing_return: bool


class AgentClient(ApiConnection):
    """Calls the API. Methods raise `ServerUnavailableError` or `RequestRejectedError`."""

    def fetch_password(self, timeout_s: float = REQUEST_TIMEOUT_S) -> AgentPassword:
        """Return the server's current password."""
        payload = self.send_request("GET", "password", None, ("text", "closing_return"), timeout_s)
        return AgentPassword(payload["text"], payload["closing_return"])

    def submit_login_attempt(self, attempt: JsonObject) -> JsonObject:
        """Submit a login attempt, and return the response with `verdict` and `reasons`."""
        return self.send_request("POST", "attempts", attempt, ("verdict", "reasons"))

    def send_heartbeat(self, device: str, next_within_s: float | None) -> None:
        """Report that `device` is running, or with `next_within_s=None` that it is stopping."""
        self.send_request(
            "POST", "heartbeats", {"device": device, "next_within_s": next_within_s}, ()
        )

    def fetch_enrolment(self) -> JsonObject:
        """Return the enrolment state of the invitation token's user."""
        return self.send_request("GET", "enrolment", None, ("user", "consent"))

    def submit_consent(self, given: bool) -> JsonObject:
        """Record the user's consent or refusal, and return the new enrolment state."""
        return self.send_request("POST", "enrolment/consent", {"given": given}, ("user", "consent"))

    def submit_enrolment_attempt(self, attempt: JsonObject) -> JsonObject:
        """Submit an enrolment attempt, and return the response with `counted` and `state`."""
        return self.send_request("POST", "enrolment/attempts", attempt, ("counted", "state"))

    def create_device_token(self, device: str) -> str:
        """Return a new token for `device`, bound to the invitation token's user."""
        payload = self.send_request("POST", "enrolment/devices", {"device": device}, ("token",))
        return str(payload["token"])

    def create_challenge(self, user: str) -> JsonObject:
        """Start a hosted challenge for `user`, and return its `id` and `url`."""
        return self.send_request(
            "POST", "challenges", {"user": user}, ("id", "url"), allow_not_found=True
        )

    def fetch_challenge(self, challenge_id: str) -> JsonObject:
        """Return the challenge's `state`, with its `verdict` and `reasons` once it is completed."""
        return self.send_request(
            "GET", f"challenges/{challenge_id}", None, ("state",), allow_not_found=True
        )
