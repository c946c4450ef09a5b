"""Request bodies of recorders.

Field names and their order are input to the idempotency digest, and must not change.
"""

from datetime import UTC, datetime
from typing import Annotated, Self
from uuid import UUID

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    model_validator,
)

from capture.timings import find_timing_error
from keyatlas.core.identifiers import compute_digest
from keyatlas.core.names import MAX_NAME_LENGTH
from keyatlas.features.verification.reasons import Problem

MAX_KEY_COUNT = 256
MAX_LABEL_LENGTH = 256
_NO_CONTROL_CHARACTERS = r"^[^\x00-\x1f\x7f]*$"


def _validate_keys(keys: list[tuple[float, float]]) -> list[tuple[float, float]]:
    if error := find_timing_error(keys):
        raise ValueError(error)
    return keys


def _validate_timestamp(timestamp: datetime) -> datetime:
    if not 1970 <= timestamp.year < 9000:
        raise ValueError(f"year {timestamp.year} is not a plausible date (1970 to 8999)")
    return timestamp.astimezone(UTC)


Label = Annotated[str, Field(max_length=MAX_LABEL_LENGTH, pattern=_NO_CONTROL_CHARACTERS)]
Timestamp = Annotated[AwareDatetime, AfterValidator(_validate_timestamp)]
Milliseconds = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Keys = Annotated[
    list[tuple[Milliseconds, Milliseconds]],
    Field(
        max_length=MAX_KEY_COUNT, description="Press and release in ms, in press order, any origin"
    ),
    AfterValidator(_validate_keys),
]


class Submission(BaseModel):
    """The fields that login and enrolment attempts share."""

    model_config = ConfigDict(frozen=True)

    id: Annotated[
        Label, Field(min_length=1, description="Made by the client, to make retries safe")
    ]
    device: Annotated[Label | None, Field(description="A stable id of the keyboard's machine")] = (
        None
    )
    recorder: Annotated[
        Label | None, Field(description="What took the times", examples=["agent", "browser"])
    ] = None
    typed_at: Annotated[
        Timestamp | None, Field(description="If it is sent later than it was typed")
    ] = None

    @property
    def id_digest(self) -> UUID:
        """The idempotency key."""
        return compute_digest(self.id)

    @property
    def request_digest(self) -> UUID:
        """The digest of the content, which distinguishes a retry from a reused id."""
        return compute_digest(self.model_dump(mode="json", exclude_defaults=True))


class EnrolmentSubmission(Submission):
    keys: Keys


class LoginSubmission(Submission):
    user: Annotated[
        str, Field(min_length=1, max_length=MAX_NAME_LENGTH, description="Who is claimed")
    ]
    keys: Keys | None = None
    session: Annotated[
        Label | None,
        Field(description="The same for each try of one login, which has at most three"),
    ] = None
    problem: Annotated[Problem | None, Field(description="Why there are no keys")] = None
    without_return: Annotated[
        StrictBool, Field(description="The form was sent with the mouse: the last key is absent")
    ] = False
    may_teach: Annotated[
        StrictBool, Field(description="False for a trial that the profile must not learn from")
    ] = True
    source: Annotated[Label | None, Field(description="The address that the person came from")] = (
        None
    )
    application: Annotated[Label | None, Field(description="What they logged in to")] = None
    credential_id: Annotated[
        Annotated[Label, Field(min_length=1)] | None,
        Field(description="Marks the user's own password: an opaque label that changes with it"),
    ] = None

    @property
    def nameless_digest(self) -> UUID:
        """`request_digest` without `user` and `session`, for an unknown user.

        The name may be a real password, which a digest would expose to a dictionary attack.
        """
        return self.model_copy(update={"user": "", "session": None}).request_digest

    @model_validator(mode="after")
    def _require_keys_or_problem(self) -> Self:
        if self.keys is None and self.problem is None:
            raise ValueError("keys: Field required, unless `problem` says why there are none")
        return self

    @model_validator(mode="after")
    def _reject_return_with_credential(self) -> Self:
        if self.credential_id and self.without_return:
            raise ValueError(
                "without_return: not valid with `credential_id`, which times no Return"
            )
        return self
