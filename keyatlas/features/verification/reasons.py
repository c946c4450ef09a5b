"""The reason codes of a decision, and their descriptions for users."""

from enum import StrEnum

from model.verdict import REASONS


class Problem(StrEnum):
    """Why a recorder sent no timings."""

    PASTED = "pasted"
    AUTOFILLED = "autofilled"
    IME = "ime"
    COARSE_CLOCK = "coarse_clock"
    MISSING = "missing"
    MISTYPED = "mistyped"
    PROMPT_ABANDONED = "prompt_abandoned"
    UNRELIABLE_CLOCK = "unreliable_clock"


class Reason(StrEnum):
    """Reason codes that the server adds to those of `model.verdict`."""

    UNKNOWN_USER = "unknown_user"
    EXEMPT = "exempt"
    WITHDRAWAL_PENDING = "withdrawal_pending"
    NO_CONSENT = "no_consent"
    SUSPENDED = "suspended"
    WRONG_KEY_COUNT = "wrong_key_count"
    STILL_ENROLLING = "still_enrolling"
    NO_MODEL = "no_model"
    MODEL_DAMAGED = "model_damaged"
    WITHOUT_RETURN = "without_return"
    REPLAY = "replay"
    SCRIPTED = "scripted"
    BATCHED_EVENTS = "batched_events"
    BURST = "burst"
    CLOCK_JUMPED = "clock_jumped"
    USUALLY_TYPED = "usually_typed"


# These flag an attempt regardless of its score.
SPOOFING_REASONS = frozenset({Reason.REPLAY, Reason.SCRIPTED})
# Logins of users who opted out keep no origin and are never reviewed.
OPT_OUT_REASONS = frozenset({Reason.EXEMPT, Reason.WITHDRAWAL_PENDING})

REASON_DESCRIPTIONS: dict[str, str] = {
    **REASONS,
    Problem.PASTED: "The password was pasted, so it had no rhythm.",
    Problem.AUTOFILLED: "The password was filled in by the browser or a password manager.",
    Problem.IME: "An input method or on-screen keyboard hid the key times.",
    Problem.COARSE_CLOCK: "The browser's clock is too coarse to time keys.",
    Problem.MISSING: "The login form arrived without timings.",
    Problem.MISTYPED: "The password was corrected or interrupted, so its timings were discarded.",
    Problem.PROMPT_ABANDONED: "The agent was stopped at its prompt, before the password was typed.",
    Problem.UNRELIABLE_CLOCK: "The browser stalled during the entry, which distorts its key times.",
    Reason.UNKNOWN_USER: "Nobody with this name is enrolled.",
    Reason.EXEMPT: "This person declined to be monitored.",
    Reason.WITHDRAWAL_PENDING: "Consent was withdrawn, and no administrator has approved it yet.",
    Reason.NO_CONSENT: "This person is invited, but has not agreed to be monitored yet.",
    Reason.SUSPENDED: "Monitoring of this person is suspended.",
    Reason.WRONG_KEY_COUNT: "The number of keys is not that of the password.",
    Reason.STILL_ENROLLING: "This person has not typed enough repetitions yet.",
    Reason.NO_MODEL: "No fixed password has been set yet.",
    Reason.MODEL_DAMAGED: "The current model's files are damaged. Retrain or roll back.",
    Reason.WITHOUT_RETURN: "The form was sent without Return, so one key fewer was judged.",
    Reason.REPLAY: "These timings were sent before. No hand repeats itself so closely.",
    Reason.SCRIPTED: "The timings are too quick or too even for a hand.",
    Reason.BATCHED_EVENTS: "The key events arrived in batches, as over a remote desktop session.",
    Reason.USUALLY_TYPED: "This person nearly always types their password.",
    Reason.BURST: "This is one of ten or more tries on this account within a minute.",
    Reason.CLOCK_JUMPED: "The server's clock had just jumped, so earlier tries counted as recent.",
}
