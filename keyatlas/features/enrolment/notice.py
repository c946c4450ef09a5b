"""The consent notice."""

from datetime import timedelta

from keyatlas.core.identifiers import compute_digest
from keyatlas.core.settings import Settings
from keyatlas.features.enrolment.link_expiry import LINK_IDLE_TIMEOUT

# From a withdrawal to its erasure, unless an administrator approves it sooner.
ERASURE_DELAY = timedelta(days=7)


def build_notice(settings: Settings) -> list[str]:
    """Return the paragraphs of the consent notice under `settings`."""
    contact = settings.privacy_contact.rstrip(".") or "the person who invited you"
    return [
        "Why: the rhythm with which you type a password is compared at each login, to notice when "
        "someone else logs in under your name. It is one fixed password that everyone types, or "
        "your own password on a site that times it. Its text is never recorded.",
        "What is recorded: when each key goes down and comes up while you type that password, with "
        "the time, a random id of your device and, at logins, the network address and application. "
        "Nothing else that you type is recorded. Typing rhythm is biometric data.",
        "Who sees it: this monitor's administrators, analysts and auditors, and any alert system "
        "that they connect. Your repetitions also train the model that scores everyone here.",
        f"For how long: logins are kept for {settings.retention_days} days, and your repetitions "
        "until you withdraw or are erased. A legal hold can make either longer.",
        "Your choice: you can decline now, or withdraw later with your invitation link or through "
        f"an administrator. The link expires {LINK_IDLE_TIMEOUT.days} days after its last use. "
        "Withdrawing stops collection at once, and staff are told. Your timings and logins are "
        f"erased within {ERASURE_DELAY.days} days, except logins under investigation or found to "
        "be an impostor's, which an administrator must release. You are then exempt: no timings "
        "are kept and no alerts are raised about you. Your name stays on the list, so that this "
        "is remembered. "
        "Later logins are noted with their time, but with no device, address or application.",
        f"Questions go to {contact}.",
    ]


def compute_notice_version(settings: Settings) -> str:
    """Return a digest that changes whenever the text of the notice does."""
    return compute_digest(build_notice(settings)).hex
