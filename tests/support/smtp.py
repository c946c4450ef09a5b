"""An SMTP server on 127.0.0.1 that keeps what it receives."""

from contextlib import contextmanager
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller

from tests.support.deployment import TIMEOUT_S, reserve_port


class Mailbox:
    """Accepts every recipient except those whose address begins with `unknown`."""

    def __init__(self):
        self.port = reserve_port()
        self.messages = []

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("unknown"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.messages.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"


@contextmanager
def run_smtp_server():
    mailbox = Mailbox()
    controller = Controller(
        mailbox, "127.0.0.1", mailbox.port, server_hostname="localhost", ready_timeout=TIMEOUT_S
    )
    controller.start()
    try:
        yield mailbox
    finally:
        controller.stop()
