"""Users who enrol through the operations or the API, without a keyboard."""

import uuid

from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.auth.credentials import authenticate_bearer
from keyatlas.features.enrolment.invitee_list import Invitee
from keyatlas.features.enrolment.service.invitations import invite_users, reissue_link
from keyatlas.features.enrolment.service.repetitions import (
    Repetition,
    add_repetition,
    read_enrolment,
)
from keyatlas.features.privacy.service.consent import set_consent


def build_repetition_body(typist, number, **fields):
    [keys_ms] = typist.generate_attempts(number, 1)
    body = {"id": uuid.uuid4().hex, "keys": keys_ms.tolist(), "device": "desk", "recorder": "agent"}
    return body | fields


def parse_link_secret(link):
    return link.strip().partition("#")[2]


class Enrollee:
    """The holder of a new invitation link to an open application."""

    def __init__(self, context, name, typist, aliases=(), *, agrees=True):
        [invitation] = invite_users(context, CLI_ACTOR, [Invitee(name, aliases)])
        self.context, self.typist, self.secret = context, typist, parse_link_secret(invitation.path)
        self.name, self._typed = name, 0
        if agrees:
            self.run(set_consent, given=True)

    @property
    def actor(self):
        return authenticate_bearer(self.context.config, self.secret)

    @property
    def state(self):
        return self.run(read_enrolment)

    def run(self, operation, *arguments, **options):
        return operation(self.context, self.actor, *arguments, **options)

    def replace_link(self):
        self.secret = parse_link_secret(reissue_link(self.context, CLI_ACTOR, self.name).path)

    def send(self, body):
        return self.run(add_repetition, Repetition(**body))

    def build_next_body(self, **fields):
        self._typed += 1
        return build_repetition_body(self.typist, self._typed, **fields)

    def type_until(self, done, **fields):
        while self.state.done < done:
            assert self._typed < 2 * done + 50, "Too many entries were held back"
            self.send(self.build_next_body(**fields))
