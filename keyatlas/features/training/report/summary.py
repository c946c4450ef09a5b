"""The summary of a report, for the terminal."""

from collections.abc import Mapping

from keyatlas.core.formatting import format_estimate, format_number, format_target_rate
from model.evaluation.assessment import Assessment
from model.evaluation.estimate import Estimate
from model.evaluation.results import Evaluation

MAX_LISTED_NAMES = 5


def summarise_result(
    result: Evaluation | Assessment, names: Mapping[str, str] | None = None
) -> list[tuple[str, str]]:
    """Return (label, value) rows, with 95% intervals in brackets. Names are not escaped."""
    if isinstance(result, Assessment):
        return _summarise_assessment(result, names or {})
    return _summarise_evaluation(result, names or {})


def _format_rates(rates: Mapping[str, Estimate | None]) -> list[tuple[str, str]]:
    return [
        (label, format_estimate(rate) if rate else "not measured") for label, rate in rates.items()
    ]


def _summarise_evaluation(result: Evaluation, names: Mapping[str, str]) -> list[tuple[str, str]]:
    labels = {
        "strangers_accepted": _format_fmr_label(result.options.false_match_rate),
        "genuine_accepted": "Owners accepted",
        "genuine_flagged": "Owners flagged",
        "eer_practised": "Equal error rate, practised strangers",
        "eer_novice": "Equal error rate, novice strangers",
        "eer_pooled": "Equal error rate, one threshold for all",
        "fnmr_at_1_percent_fmr": "Owners not accepted (FNMR) at 1% FMR",
        "forgery_in_sessions": "Users who fall to 10 forged tries",
    }
    worst_user = result.users[0]
    rate = format_number(worst_user.figures["eer_practised"])
    return [
        *_format_rates({label: result.figures.get(name) for name, label in labels.items()}),
        (
            "Least protected",
            f"{names.get(worst_user.person, worst_user.person)} (equal error rate {rate})",
        ),
    ]


def _summarise_assessment(result: Assessment, names: Mapping[str, str]) -> list[tuple[str, str]]:
    overall = result.overall
    poorly_protected_names = [
        names.get(user.person, user.person) for user in result.people if user.poorly_protected
    ]
    name_list = ", ".join(poorly_protected_names[:MAX_LISTED_NAMES])
    if len(poorly_protected_names) > MAX_LISTED_NAMES:
        name_list += f" and {len(poorly_protected_names) - MAX_LISTED_NAMES} more"
    rates = {
        _format_fmr_label(result.false_match_rate): overall.fmr,
        "Owners not accepted": overall.fnmr,
        "Owners flagged": overall.flagged,
        "Equal error rate": overall.eer,
    }
    return [
        *_format_rates(rates),
        ("False flags per 1,000 logins", format_estimate(overall.flagged.scale(1000), "count")),
        ("Poorly protected", name_list or "nobody found"),
        *(("Note", note) for note in result.notes),
    ]


def _format_fmr_label(false_match_rate: float) -> str:
    return f"Strangers accepted ({format_target_rate(false_match_rate)} asked for)"
