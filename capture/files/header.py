"""Classify columns by their names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import chain

from capture.files.key_labels import find_linked_labels, select_key_labels
from capture.files.limits import MAX_COLUMNS
from capture.files.units import TimeUnit


class TimingMeasure(Enum):
    """The kinds of timing column. Each value is a regular expression for its names."""

    PRESS_TO_PRESS = "dd|pp|down.?down|press.?(?:to.?)?press"
    RELEASE_TO_PRESS = "ud|rp|up.?down|release.?(?:to.?)?press|flight"
    RELEASE_TO_RELEASE = "uu|rr|up.?up|release.?(?:to.?)?release"
    PRESS_TO_RELEASE = "du|pr|down.?up|press.?(?:to.?)?release"
    HOLD = "hold|dwell|ht|h"
    PRESS = "(?:key.?)?(?:press(?:ed(?:.?at)?)?|down)"
    RELEASE = "(?:key.?)?(?:release(?:d(?:.?at)?)?|up)"


# In order of preference, compared without case, spaces or punctuation.
USER_NAMES = (
    *("user", "claimeduser", "subject", "participant", "username", "userid", "subjectid"),
    *("participantid", "typist", "person", "personid", "account", "name"),
)
_INDEX_SUFFIXES = ("", "index", "number", "no", "id")
SITTING_NAMES = tuple(
    word + suffix for word in ("sitting", "session") for suffix in _INDEX_SUFFIXES
)
REPETITION_NAMES = tuple(
    word + suffix
    for word in ("rep", "repetition", "attempt", "trial", "sample", "entry")
    for suffix in _INDEX_SUFFIXES
)
POSITION_NAMES = ("keyindex", "keyposition", "keynumber", "keyno", "position", "pos")
KEY_NAMES = ("key", "keyname", "char", "character", "keychar", "keypressed", "keysym", "keycode")
IS_PRESSED_NAMES = ("pressed", "ispressed", "ispress", "isdown", "down")
EVENT_NAMES = (
    *("event", "eventtype", "keyevent", "action", "type", "state", "direction"),
    *IS_PRESSED_NAMES,
)
EVENT_TIME_NAMES = ("timestamp", "time", "eventtime", "ts", "t", "elapsed", "datetime")

UNIT_WORDS: dict[str, TimeUnit] = {
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), "ms"),
    **dict.fromkeys(("s", "sec", "secs", "seconds"), "s"),
}
_UNIT_SUFFIX = re.compile(rf"[_ (\[]+({'|'.join(UNIT_WORDS)})[)\]]?$")
_TIME_SUFFIX = "(?:[._ -]?(?:timestamp|time))?"
_NAME_PATTERNS = [
    (measure, re.compile(name_pattern.format(word=f"(?:{measure.value}){_TIME_SUFFIX}")))
    for name_pattern in (
        r"(?:t_|time(?:stamp)?[._ ]?)?{word}(?P<key>)",
        r"{word}(?:[._ :-]|(?=\d))(?P<key>.*)",
        r"(?P<key>.+?)[._ -]{word}",
    )
    for measure in TimingMeasure
]
_MAX_NAME_LENGTH = 200
_LETTER = re.compile("[A-Za-z]")
REPEATED_KEY_LABEL = re.compile(r"^(.+)[._ -]\1(?:\.\d+)?$")


@dataclass(frozen=True)
class TimingColumn:
    index: int
    name: str
    key: str
    """The key label: the part of the name that differs between the columns of a measure."""
    unit: TimeUnit | None


ColumnsByMeasure = dict[TimingMeasure, list[TimingColumn]]


@dataclass(frozen=True)
class EventColumns:
    """The columns of an event log. `key` and `event` are column indices."""

    key: int
    event: int
    time: TimingColumn


def find_timing_columns(names: Sequence[str]) -> ColumnsByMeasure:
    """Return the columns of each measure that name keys, in file order."""
    families = find_column_families(names)
    labels: dict[TimingMeasure, list[str]] = defaultdict(list)
    for (measure, _), columns in families.items():
        labels[measure] += [column.key for column in columns]
    hold_labels = labels.pop(TimingMeasure.HOLD, None) or [
        match[1]
        for key in labels[TimingMeasure.PRESS_TO_RELEASE]
        if (match := REPEATED_KEY_LABEL.match(key))
    ]
    linked_labels = find_linked_labels(hold_labels, chain.from_iterable(labels.values()))

    key_families = []
    for (measure, _), columns in families.items():
        key_labels = select_key_labels([column.key for column in columns], linked_labels)
        if key_columns := [column for column in columns if column.key in key_labels]:
            key_families.append((measure, key_columns))
    timings: ColumnsByMeasure = {}
    for measure, columns in sorted(key_families, key=lambda item: _rank_family(item[1])):
        timings.setdefault(measure, columns)
    return timings


def find_column_families(
    names: Sequence[str],
) -> dict[tuple[TimingMeasure, str], list[TimingColumn]]:
    """Group the columns that are named after a measure, by measure and name pattern."""
    # A measure's columns share a name pattern, which separates `H.a` and `H.b` from an extra `h_1`.
    families: dict[tuple[TimingMeasure, str], list[TimingColumn]] = defaultdict(list)
    for index, name in enumerate(names):
        text, unit = name.strip().casefold(), None
        if (suffix := _UNIT_SUFFIX.search(text)) and not _is_key_s_column(text, names):
            text, unit = text[: suffix.start()], UNIT_WORDS[suffix[1]]
        for measure, name_pattern in _NAME_PATTERNS:
            if match := name_pattern.fullmatch(text):
                pattern = text[: match.start("key")] + "*" + text[match.end("key") :]
                families[measure, pattern].append(TimingColumn(index, name, match["key"], unit))
                break
    return families


def find_event_columns(names: Sequence[str]) -> EventColumns | None:
    """Return the key, event and time columns, or None unless the header has all three."""
    keys, events = find_columns(KEY_NAMES, names), find_columns(EVENT_NAMES, names)
    if not (keys and events):
        return None
    lowered = [name.strip().casefold() for name in names]
    for index in find_columns(EVENT_TIME_NAMES, [_UNIT_SUFFIX.sub("", n) for n in lowered]):
        suffix = _UNIT_SUFFIX.search(lowered[index])
        time = TimingColumn(index, names[index], "", UNIT_WORDS[suffix[1]] if suffix else None)
        return EventColumns(keys[0], events[0], time)
    return None


def _rank_family(family: list[TimingColumn]) -> tuple[int, bool]:
    return -len(family), bool(family[0].key)


def _is_key_s_column(text: str, names: Sequence[str]) -> bool:
    """Return whether the suffix `_s` names the key S. A unit would end similar names too."""
    if not text.endswith(("_s", " s")):
        return False
    similar_names = [name for name in map(str.casefold, names) if name.startswith(text[:2])]
    return 2 * sum(name.endswith(text[-2:]) for name in similar_names) < len(similar_names)


def find_columns(candidates: Sequence[str], names: Sequence[str]) -> list[int]:
    """Return the indices in `names` of the normalised `candidates`, in the candidates' order."""
    normalised_names = [normalise_column_name(name) for name in names]
    return [normalised_names.index(name) for name in candidates if name in normalised_names]


def normalise_column_name(name: str) -> str:
    """Return `name` case-folded, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def score_header_row(cells: Sequence[str]) -> int:
    """Score a row by its known column names. Return 0 unless it can head a table of timings."""
    cells = [cell[:_MAX_NAME_LENGTH] for cell in cells[: MAX_COLUMNS + 1] if _LETTER.search(cell)]
    timings = find_timing_columns(cells)
    known_count = sum(map(len, timings.values()))
    if find_event_columns(cells):
        known_count += 3
    elif len(timings) < 2 and known_count < 5:
        # Timing columns that name no keys get the lowest score, so that the error can cite them.
        return int(len({measure for measure, _ in find_column_families(cells)}) > 1)
    return known_count + len(find_columns(USER_NAMES + SITTING_NAMES + REPETITION_NAMES, cells))
