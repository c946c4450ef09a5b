"""What an administrator can set, with the defaults and limits."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, field_validator

from model.enrolment import MIN_ENROLMENT_ATTEMPTS

DEFAULT_PASSWORD = ".tie5Roanl"
DEFAULT_FALSE_MATCH_RATE = 0.01


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    public_url: Annotated[
        str, Field(max_length=200, description="The address that colleagues reach the server at")
    ] = ""
    privacy_contact: Annotated[
        str, Field(max_length=200, description="Whom people can ask about their data")
    ] = ""
    repetitions: Annotated[
        int,
        Field(ge=MIN_ENROLMENT_ATTEMPTS, le=2000, description="Repetitions in a full enrolment"),
    ] = 400
    sitting_size: Annotated[int, Field(ge=10, le=200, description="Repetitions in a sitting")] = 50
    retention_days: Annotated[
        int, Field(ge=1, le=3650, description="Days for which login attempts are kept")
    ] = 180
    sign_in_hours: Annotated[
        int, Field(ge=1, le=168, description="Hours for which a dashboard sign-in lasts")
    ] = 12
    adapt_profiles: Annotated[
        bool, Field(description="Profiles learn from confidently accepted logins")
    ] = True
    retrain_automatically: Annotated[
        bool, Field(description="The server retrains when enough enrolment has changed")
    ] = True
    requests_per_second: Annotated[
        int, Field(ge=10, le=1_000_000, description="API requests a second allowed for each token")
    ] = 10_000
    training_effort: Annotated[
        float, Field(ge=0.01, le=10, description="Training effort: 2 trains twice as long")
    ] = 1.0

    @field_validator("public_url")
    @classmethod
    def _validate_origin(cls, url: str) -> str:
        url = url.strip().rstrip("/")
        parts = urlsplit(url)
        is_origin = parts.hostname and url == f"{parts.scheme}://{parts.netloc}" and parts.port != 0
        if url and not (is_origin and parts.scheme in ("http", "https") and "@" not in url):
            raise ValueError("must look like https://keyatlas.example.org, with no path")
        return url
