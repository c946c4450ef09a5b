"""Number formats for pages, reports and command output."""

from typing import Literal

from model.evaluation.estimate import Estimate

Unit = Literal["share", "points", "plain", "count", "seconds"]


def format_number(value: float, unit: Unit = "share") -> str:
    """Return `value` as text. A "share" or "points" value is a fraction, shown times 100."""
    match unit:
        case "share":
            return f"{value:.2%}" if 0 < value < 0.01 else f"{value:.1%}"
        case "points":
            return f"{100 * value:+z.2f}"
        case "plain":
            return f"{value:z.2f}"
        case "count":
            return f"{value:,.1f}" if value < 10 else f"{value:,.0f}"
        case "seconds":
            return f"{value:.0f} s"


def format_interval(estimate: Estimate, unit: Unit = "share") -> str:
    """Return the confidence interval as "low to high", or "" if `estimate` has none."""
    if estimate.low is None or estimate.high is None:
        return ""
    return f"{format_number(estimate.low, unit)} to {format_number(estimate.high, unit)}"


def format_estimate(estimate: Estimate, unit: Unit = "share") -> str:
    """Return the value, with its confidence interval in parentheses if it has one."""
    value, interval = format_number(estimate.value, unit), format_interval(estimate, unit)
    return f"{value} ({interval})" if interval else value


def format_target_rate(false_match_rate: float) -> str:
    """Return a target false match rate as a percentage, without trailing zeros."""
    return f"{100 * false_match_rate:g}%"


def format_count(count: int, singular: str, plural: str = "") -> str:
    """Return `count` and its noun, as in "1,200 attempts"."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"
