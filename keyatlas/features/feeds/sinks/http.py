"""Posts to a receiver over HTTP, and validates its URL, certificates and headers."""

import os
import re
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx

from keyatlas.core.errors import InvalidInputError
from keyatlas.core.listen_config import is_loopback
from keyatlas.features.feeds.ocsf import PRODUCT
from keyatlas.features.feeds.sinks.base import DeliveryError, ReceiverGoneError

TIMEOUT_S = 15.0
MAX_URL_LENGTH = 2000
MAX_BODY_READ_S = 0.5
MAX_CA_PEM_LENGTH = 50_000
MAX_HEADER_COUNT = 10
_RESERVED_HEADER = re.compile(
    "host|connection|user-agent|transfer-encoding|content-.*|webhook-.*", re.IGNORECASE
)
_HOST = re.compile(rb"([\w-]{1,63}\.)*[\w-]{1,63}\.?|[0-9a-fA-F]*:[0-9a-fA-F:.]+")


def validate_url(text: str, *, use_proxy: bool = False) -> str:
    """Return the normalised URL. It must be https, or loopback http without a proxy."""
    url = _parse_url(text.strip())
    if url is None:
        raise InvalidInputError("A webhook's address looks like https://siem.example.org/keyatlas.")
    if url.userinfo:
        raise InvalidInputError(
            "Leave the name and password out of the address. Each request is signed."
        )
    if url.scheme == "http" and (use_proxy or not is_loopback(url.host)):
        raise InvalidInputError(
            "Events hold people's names, so the address must be https. Plain http is only for a "
            "receiver on this machine, reached with no proxy."
        )
    return str(url)


def validate_headers(headers: Mapping[str, str]) -> None:
    """Raise `InvalidInputError` unless `headers` can be sent. No message repeats a value."""
    if len(headers) > MAX_HEADER_COUNT:
        raise InvalidInputError(f"A feed has at most {MAX_HEADER_COUNT} headers.")
    for name, value in headers.items():
        if not re.fullmatch("[A-Za-z0-9_-]{1,100}", name) or _RESERVED_HEADER.fullmatch(name):
            raise InvalidInputError(
                "A header's name has only letters, digits and hyphens, and is not one that "
                "keyatlas sets itself."
            )
        if not re.fullmatch("[!-~]([ -~]{0,4000}[!-~])?", value):
            raise InvalidInputError(f"The value of the header {name} must be printable ASCII.")


def get_url_origin(address: str) -> str:
    """Return the scheme, host and port. Many hosted receivers put a secret in the path."""
    url = httpx.URL(address)
    return f"{url.scheme}://{url.netloc.decode()}"


def validate_ca_pem(ca_pem: str) -> None:
    """Raise `InvalidInputError` unless `ca_pem` holds PEM certificates and no private key."""
    if len(ca_pem) > MAX_CA_PEM_LENGTH:
        raise InvalidInputError(f"The CA file is longer than {MAX_CA_PEM_LENGTH:,} characters.")
    if "PRIVATE KEY" in ca_pem:
        raise InvalidInputError("The CA file contains a private key. Give only the certificates.")
    try:
        create_tls_context(ca_pem)
    except (ssl.SSLError, ValueError) as error:
        raise InvalidInputError(
            "The CA file contains no valid certificate in PEM format."
        ) from error


def create_tls_context(ca_pem: str | None) -> ssl.SSLContext:
    """Return a context that trusts only `ca_pem`, or without it the public roots.

    `SSL_CERT_FILE` and `SSL_CERT_DIR` add to the public roots.
    """
    if ca_pem:
        # Comments between certificates may be UTF-8, which `cadata` rejects.
        ascii_pem = ca_pem.encode("ascii", "replace").decode()
        return ssl.create_default_context(cadata=ascii_pem)
    context = httpx.create_ssl_context(trust_env=False)
    ca_file, ca_directory = (os.environ.get(f"SSL_CERT_{name}") or None for name in ("FILE", "DIR"))
    if ca_file or ca_directory:
        context.load_verify_locations(ca_file, ca_directory)
    return context


def parse_retry_after(header: str) -> float:
    """Return the delay in seconds that a `Retry-After` header asks for, or 0 if it is invalid."""
    if header.isdecimal():
        return float(header)
    try:
        retry_at = parsedate_to_datetime(header)
    except ValueError, OverflowError:
        return 0.0
    # HTTP dates are in UTC, also in the asctime format, which names no zone.
    retry_at = retry_at.replace(tzinfo=retry_at.tzinfo or UTC)
    return max((retry_at - datetime.now(UTC)).total_seconds(), 0.0)


class HttpReceiver:
    """Posts to one URL over a persistent connection, without following redirects."""

    def __init__(
        self, url: str, secret_headers: Mapping[str, str], *, use_proxy: bool, ca_pem: str | None
    ) -> None:
        self._url = url
        try:
            self._client = httpx.Client(
                verify=create_tls_context(ca_pem),
                trust_env=use_proxy,
                follow_redirects=False,
                timeout=TIMEOUT_S,
                headers={
                    "user-agent": f"keyatlas/{PRODUCT['version']}",
                    "content-type": "application/json",
                    **secret_headers,
                },
            )
        except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
            raise DeliveryError("The server's SSL_CERT_FILE or proxy cannot be used.") from error

    def close(self) -> None:
        self._client.close()

    def post(self, body: bytes, headers: Mapping[str, str]) -> None:
        """Post the JSON `body`. Raise `DeliveryError` unless the status is 2xx."""
        try:
            with self._client.stream("POST", self._url, content=body, headers=headers) as response:
                _discard_body(response)
        except httpx.TimeoutException as error:
            raise DeliveryError(f"The receiver gave no answer in {TIMEOUT_S:g} seconds.") from error
        except httpx.ConnectError as error:
            raise DeliveryError(f"The receiver could not be reached: {error}.") from error
        except httpx.ProxyError as error:
            raise DeliveryError("The proxy refused to connect to the receiver.") from error
        except httpx.HTTPError as error:
            raise DeliveryError("The receiver hung up, or did not answer in HTTP.") from error
        if not response.is_success:
            raise _build_status_error(response)


def _parse_url(text: str) -> httpx.URL | None:
    if len(text) > MAX_URL_LENGTH or any(each.isspace() for each in text):
        return None
    try:
        url = httpx.URL(text)
        is_http = url.scheme in ("http", "https") and url.host and _HOST.fullmatch(url.raw_host)
    except httpx.InvalidURL, UnicodeError:
        return None
    return url if is_http and (url.port is None or 0 < url.port < 2**16) else None


def _discard_body(response: httpx.Response) -> None:
    """Drain the body so that the connection can be reused, for at most `MAX_BODY_READ_S`."""
    deadline = time.monotonic() + MAX_BODY_READ_S
    with suppress(httpx.HTTPError):
        for _ in response.iter_raw():
            if time.monotonic() > deadline:
                return


def _build_status_error(response: httpx.Response) -> DeliveryError:
    status = response.status_code
    message = f"The receiver answered {status} {httpx.codes.get_reason_phrase(status)}".strip()
    advice = " Redirects are not followed: give the final address." * response.is_redirect
    if status == httpx.codes.GONE:
        return ReceiverGoneError(f"{message}, so the feed is paused.")
    return DeliveryError(
        f"{message}.{advice}", parse_retry_after(response.headers.get("retry-after", ""))
    )
