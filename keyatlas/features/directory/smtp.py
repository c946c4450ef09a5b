"""Sends plain-text mail through the operator's SMTP server."""

import smtplib
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from email.errors import MessageError
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import formatdate, make_msgid

from pydantic import BaseModel

from keyatlas.core.errors import UnavailableError
from keyatlas.core.listen_config import is_loopback

TIMEOUT_S = 20.0
IMPLICIT_TLS_PORT = 465

# Takes the recipient, the subject and the body. Returns False if the recipient is refused.
type SendMail = Callable[[str, str, str], bool]


class SmtpConfig(BaseModel):
    """An SMTP server. With `invites_joiners`, new directory users are invited automatically."""

    host: str
    port: int
    sender: str
    user: str = ""
    password: str = ""
    invites_joiners: bool = False


def is_email_address(text: str) -> bool:
    """Return whether `text` is exactly one address, with no display name."""
    try:
        return bool(Address(addr_spec=text).domain) and text.isprintable()
    except MessageError, ValueError, IndexError:
        return False


@contextmanager
def connect_smtp(config: SmtpConfig) -> Iterator[SendMail]:
    """Yield a function that sends one message. Raise `UnavailableError` if the server fails.

    Messages hold secret links, so verified TLS is required unless the server is on this machine.
    """

    def send_mail(recipient: str, subject: str, body: str) -> bool:
        message = EmailMessage()
        message["From"], message["To"], message["Subject"] = config.sender, recipient, subject
        message["Date"] = formatdate()
        message["Message-ID"] = make_msgid(domain=config.sender.rpartition("@")[2])
        message["Auto-Submitted"] = "auto-generated"
        message.set_content(body)
        try:
            server.send_message(message)
        except smtplib.SMTPRecipientsRefused, smtplib.SMTPNotSupportedError:
            return False
        return True

    try:
        with _open_connection(config) as server:
            if config.port != IMPLICIT_TLS_PORT and not is_loopback(config.host):
                server.starttls(context=ssl.create_default_context())
            if config.user:
                server.login(config.user, config.password)
            yield send_mail
    except (OSError, UnicodeError) as error:
        raise UnavailableError(
            f"The SMTP server {config.host}:{config.port} cannot be used: {error}"
        ) from error


def _open_connection(config: SmtpConfig) -> smtplib.SMTP:
    if config.port == IMPLICIT_TLS_PORT:
        context = ssl.create_default_context()
        return smtplib.SMTP_SSL(config.host, config.port, timeout=TIMEOUT_S, context=context)
    return smtplib.SMTP(config.host, config.port, timeout=TIMEOUT_S)
