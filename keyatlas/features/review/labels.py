"""Display text for cases, incidents and reviews."""

from keyatlas.core.formatting import format_count
from keyatlas.features.review.triage import ABANDONMENT_TIMEOUT
from store.review.cases import Cause, IncidentKind

UNKNOWN_USER_LABEL = "Unknown names"
CAUSE_TITLES: dict[str, str] = {
    Cause.REPLAY: "Replayed",
    Cause.SCRIPTED: "Scripted",
    Cause.FLAGGED: "Flagged",
    Cause.ABANDONED: "Abandoned",
    Cause.BURST: "Burst of tries",
    Cause.UNSCORED: "Not scored",
    Cause.REPORTED: "Picked for review",
}
CAUSE_DESCRIPTIONS: dict[str, str] = {
    Cause.REPLAY: "Timings that had been sent before were sent again.",
    Cause.SCRIPTED: "The timings were made by a program.",
    Cause.FLAGGED: "The rhythm was unlike the claimed user's.",
    Cause.ABANDONED: (
        "The rhythm was uncertain, and no try that could be judged followed within "
        f"{ABANDONMENT_TIMEOUT.seconds // 60} minutes."
    ),
    Cause.BURST: "Many tries came on this account within a few minutes.",
    Cause.UNSCORED: "These tries could not be scored, so nobody has checked who made them.",
    Cause.REPORTED: "It raised no alert, but somebody chose to review it.",
}
INCIDENT_TITLES: dict[str, str] = {
    IncidentKind.SOURCE: "One source tried many accounts",
    IncidentKind.DEVICE: "Many users were flagged on one device",
    IncidentKind.ACCOUNT: "Many tries on one account",
}


def format_duration(seconds: float | None) -> str:
    """Return `seconds` in the largest unit of which there are two, or nothing for None."""
    if seconds is None:
        return ""
    for unit, unit_s in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * unit_s:
            return f"{seconds / unit_s:.0f} {unit}"
    return f"{seconds:.0f} s"


def describe_profile_update(added_count: int, retracted_count: int) -> str:
    """Return sentences on the attempts that a review added to and retracted from a profile."""
    effects = {"Learned from": added_count, "Unlearned": retracted_count}
    return " ".join(
        f"{label} {format_count(count, 'attempt')}." for label, count in effects.items() if count
    )
