"""Validation of a policy's rules and registered origins."""

import re
from collections.abc import Mapping
from enum import StrEnum

from keyatlas.core.errors import InvalidInputError
from keyatlas.core.listen_config import is_loopback
from keyatlas.features.verification.policy import DEFAULT_RULES, Action
from keyatlas.features.verification.reasons import REASON_DESCRIPTIONS
from model.verdict import Verdict

# As a rule's action, restores the default for its condition.
DEFAULT_ACTION = "default"
MAX_PORT = 65535
_DEFAULT_PORTS = {"http": 80, "https": 443}
_ORIGIN_PATTERN = re.compile(r"(https?)://(\[[0-9a-f:]+\]|[a-z0-9._-]{1,253})(?::([0-9]{1,5}))?/?")


def parse_choice[Choice: StrEnum](choices: type[Choice], name: str, value: str) -> Choice:
    """Return `value` as a member of `choices`, or raise `InvalidInputError` naming `name`."""
    if value not in choices:
        raise InvalidInputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
    return choices(value)


def merge_rules(rules: Mapping[str, Action], changes: Mapping[str, str]) -> dict[str, Action]:
    """Return `rules` with `changes` applied, sorted by verdict and then by reason."""
    merged = dict(rules)
    for condition, action in changes.items():
        verdict, separator, reason = condition.partition(".")
        parse_choice(Verdict, f"The verdict in the condition {condition!r}", verdict)
        if separator and reason not in REASON_DESCRIPTIONS:
            raise InvalidInputError(
                f"The condition {condition!r} has an unknown reason. "
                f"These exist: {', '.join(sorted(REASON_DESCRIPTIONS))}."
            )
        if action == DEFAULT_ACTION:
            merged.pop(condition, None)
        else:
            merged[condition] = parse_choice(Action, f"The action for {condition!r}", action)
    return dict(sorted({**DEFAULT_RULES, **merged}.items()))


def normalise_origin(text: str) -> str:
    """Return `text` as a browser's Origin header would give it, or raise `InvalidInputError`."""
    match = _ORIGIN_PATTERN.fullmatch(text.strip().lower())
    if match is None or not 1 <= int(match[3] or 1) <= MAX_PORT:
        raise InvalidInputError(
            f"origin={text!r} must be a scheme, a host and an optional port, with no path, "
            "such as https://wiki.example.org."
        )
    scheme, host, port = match[1], match[2], int(match[3] or _DEFAULT_PORTS[match[1]])
    if scheme == "http" and not is_loopback(host.strip("[]")):
        raise InvalidInputError(
            f"origin={text!r} must use https. Only a loopback address may use http, as typing "
            "timings and the pass cookie would cross the network in clear."
        )
    return f"{scheme}://{host}" + ("" if port == _DEFAULT_PORTS[scheme] else f":{port}")
