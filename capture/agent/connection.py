"""The HTTP connection that the agent and the site client share."""

import ipaddress
from typing import Any

import httpx

from .errors import AgentError, RequestRejectedError, ServerUnavailableError

JsonObject = dict[str, Any]

REQUEST_TIMEOUT_S = 10.0


class ApiConnection:
    """A thread-safe connection pool to the API at `address`, authenticated with `token`."""

    def __init__(self, address: str, token: str) -> None:
        url = _validate_server_url(address)
        if not (token.isascii() and token.isprintable()):
            raise AgentError("KEYATLAS_TOKEN has non-ASCII or control characters. Copy it again.")
        self.address = normalise_server_address(address)
        self._base_url = f"{self.address}/api/v1/"
        self._http_client = httpx.Client(
            headers={"Authorization": f"Bearer {token}"},
            # A proxy from the environment would send plain HTTP off this machine.
            trust_env=url.scheme == "https",
            # Below servers' idle timeouts, so that no connection is reused while it closes.
            limits=httpx.Limits(keepalive_expiry=2),
        )

    def close(self) -> None:
        """Close the pooled connections."""
        self._http_client.close()

    def send_request(
        self,
        method: str,
        path: str,
        body: JsonObject | None,
        expected_fields: tuple[str, ...],
        timeout_s: float = REQUEST_TIMEOUT_S,
        *,
        allow_not_found: bool = False,
    ) -> JsonObject:
        """Return the JSON response, which must contain `expected_fields`.

        Raise `ServerUnavailableError` if a retry may succeed, and otherwise `RequestRejectedError`.
        HTTP 404 indicates a wrong `address`, unless `allow_not_found` is set.
        """
        try:
            response = self._http_client.request(
                method, self._base_url + path, json=body, timeout=timeout_s
            )
        except httpx.RequestError as error:
            cause = str(error).rstrip(".") or type(error).__name__
            raise ServerUnavailableError(f"{self.address} cannot be reached: {cause}.") from error
        status, payload = response.status_code, _parse_json_object(response)
        if response.is_server_error or status in (408, 429):
            raise ServerUnavailableError(f"{self.address} cannot answer now (HTTP {status}).")
        is_wrong_address = status == 405 or (status == 404 and not allow_not_found)
        if response.is_client_error and not is_wrong_address and "detail" in payload:
            raise RequestRejectedError(status, f"The server refused: {payload['detail']}")
        if not response.is_success or not all(field in payload for field in expected_fields):
            # Possibly a captive portal, so the request is retried and not treated as rejected.
            raise ServerUnavailableError(
                f"{self.address} does not answer like keyatlas (HTTP {status})."
            )
        return payload


def _parse_json_object(response: httpx.Response) -> JsonObject:
    try:
        payload = response.json()
    except ValueError:
        return {}
    return payload if isinstance(payload, dict) else {}


def _validate_server_url(address: str) -> httpx.URL:
    """Parse `address`. Raise `AgentError` unless it is HTTPS, or HTTP on loopback."""
    advice = "The server URL must be an address such as https://keyatlas.example.com"
    try:
        url = httpx.URL(address)
    except httpx.InvalidURL as error:
        raise AgentError(f"{advice}.") from error
    if url.scheme not in ("http", "https") or not url.host:
        raise AgentError(f"{advice}.")
    if url.query or url.fragment or url.userinfo:
        raise AgentError(f"{advice}, with no token in it. Put the token in KEYATLAS_TOKEN.")
    if url.scheme == "http" and not _is_loopback(url.host):
        raise AgentError(
            f"Plain http to {url.host} would carry the token and keystroke timings unencrypted. "
            "Use the server's https address."
        )
    return url


def normalise_server_address(address: str) -> str:
    """Return the validated `address` in canonical form, without a trailing slash."""
    return str(_validate_server_url(address)).rstrip("/")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
