"""Recognise the labels that name keys, and decode them to characters."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from string import ascii_lowercase

from capture.timings import MIN_KEYS

type KeyCharacters = tuple[str | None, ...]
"""The lower-case character of each key, `RETURN`, or None where the file does not identify it."""

RETURN = "\n"

_DIGIT_NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_CHARACTER_BY_NAME = {
    **{name: str(digit) for digit, name in enumerate(_DIGIT_NAMES)},
    **dict.fromkeys(("return", "enter", "\\r", "\\n"), RETURN),
    **dict.fromkeys(("space", "spacebar"), " "),
    **dict.fromkeys(("period", "dot"), "."),
    "comma": ",",
}
# Words in X11 keysyms, `KeyboardEvent.code` values and pynput's names, and ordinals.
_KEY_WORD = re.compile(
    r"(?:k|key|char|pos|digit|num|numpad|kp)?\d+(?:to\d+)?|(?:key)?.|key|char|digit|kp|to"
    r"|(?:shift|ctrl|control|alt|meta|cmd|bracket|brace|paren)(?:left|right)?|left|right|altgr"
    r"|caps|lock|capslock|tab|backspace|numpadenter|at|minus|hyphen|dash|plus|equals?|underscore"
    r"|(?:back)?(?:slash|quote)|(?:semi)?colon|apostrophe|quotedbl|grave|(?:ascii)?tilde|hash"
    r"|exclam(?:ation)?|question|numbersign|dollar|percent|caret|asciicircum|ampersand|asterisk"
    r"|star|less|greater|bar|pipe|first|second|third|(?:four|fif|six|seven|eigh|nin|ten)th"
)
_MAX_LABEL_LENGTH = 100
_SEPARATORS = "._- "
_DECORATED_KEY = re.compile(r"key\.(.+)|u?'(.+)'|\"(.+)\"|shift[._+ -]([^\W\d_])")


def select_key_labels(labels: Collection[str], linked_labels: Collection[str]) -> set[str]:
    """Return those of one column family's `labels` that name a key or a pair of keys.

    A label qualifies if it is in `linked_labels`, is part of a numbered series such as `t1` to
    `t6`, or consists of key names. Any other, such as `range` or `p95`, is a derived statistic.
    """
    series = _find_numbered_series(labels)
    return {
        label
        for label in labels
        if label in linked_labels
        or label in series
        or (_has_only_key_words(label) and not _is_outside_series(label, series))
    }


def find_linked_labels(hold_labels: Sequence[str], gap_labels: Iterable[str]) -> set[str]:
    """Return each gap label that joins two hold labels, as `x.y` does, and those hold labels."""
    digraphs = {first + second: (first, second) for first, second in pairwise(hold_labels)}
    known_labels = set(hold_labels) - {""}
    linked_labels: set[str] = set()
    for label in gap_labels:
        for pair in (*_split_pair(label), digraphs.get(label, ("", ""))):
            if known_labels.issuperset(pair):
                linked_labels.update((label, *pair))
    return linked_labels


def decode_key(label: str) -> str | None:
    """Return the character that `label` names, or None for a key code or an unknown name."""
    label = label.casefold()
    if decorated := _DECORATED_KEY.fullmatch(label):
        label = next(filter(None, decorated.groups()))
    return label if len(label) == 1 else _CHARACTER_BY_NAME.get(label)


def decode_keys(labels: Sequence[str]) -> KeyCharacters:
    """Decode one attempt's labels. Positions, placeholders, masks and codes identify no key."""
    characters = tuple(map(decode_key, labels))
    text = "".join(character or "" for character in characters).removesuffix(RETURN)
    is_anonymous = (
        len(set(text)) <= 1
        or any(series.startswith(text) for series in ("0123456789", "123456789", ascii_lowercase))
        or any(len(label) > 1 and label.isdecimal() for label in labels)
    )
    return (None,) * len(labels) if is_anonymous else characters


def find_key_mismatch(first: Sequence[str | None], second: Sequence[str | None]) -> int | None:
    """Return the index of the first key that is certainly different, or None.

    Symbols are not compared, nor is ASCII with other scripts: a logger may record the unshifted
    key, which depends on the keyboard layout.
    """
    for index, (left, right) in enumerate(zip(first, second, strict=True)):
        if left is None or right is None or left.casefold() == right.casefold():
            continue
        if RETURN in (left, right) or (
            left.isalnum() and right.isalnum() and left.isascii() == right.isascii()
        ):
            return index
    return None


def _split_pair(label: str) -> Iterator[tuple[str, str]]:
    for index, character in enumerate(label[:_MAX_LABEL_LENGTH]):
        if character in _SEPARATORS:
            yield label[:index], label[index + 1 :]


def _has_only_key_words(label: str) -> bool:
    words = re.findall(r"[^\W_]+", label)
    return all(word in _CHARACTER_BY_NAME or _KEY_WORD.fullmatch(word) for word in words)


def _find_numbered_series(labels: Iterable[str]) -> set[str]:
    """Return the largest set of labels that share a pattern and count up from 0, 1 or 2."""
    by_pattern: dict[str, dict[int, str]] = defaultdict(dict)
    for label in labels:
        if number := re.search(r"\d{1,4}", label):
            by_pattern[re.sub(r"\d+", "#", label)][int(number[0])] = label
    longest: list[str] = []
    for by_number in by_pattern.values():
        start = stop = min(by_number)
        while stop in by_number:
            stop += 1
        if start <= 2 and stop - start > len(longest):
            longest = [by_number[number] for number in range(start, stop)]
    return set(longest) if len(longest) >= MIN_KEYS - 1 else set()


def _is_outside_series(label: str, series: Collection[str]) -> bool:
    """Return whether `label` is like `n` beside `k1` to `k6`, or `95` beside `1` to `6`."""
    if not series:
        return False
    if label.isdecimal():
        return int(label[:4]) > max(9, 2 * len(series))
    return len(label) == 1 and not any(member[0].isdecimal() for member in series)
