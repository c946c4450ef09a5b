"""Looks up which snoozes were in force at a given time."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime

from store.review.reviews import Snooze


class SnoozeIndex:
    def __init__(self, rows: Iterable[Snooze]) -> None:
        """Index `rows`, oldest first. Each truncates the same user's previous snooze."""
        self._by_user: dict[str | None, list[Snooze]] = {}
        for row in rows:
            snoozes = self._by_user.setdefault(row.user_id, [])
            if snoozes and snoozes[-1].ends_at > row.began_at:
                snoozes[-1] = replace(snoozes[-1], ends_at=row.began_at)
            if row.ends_at > row.began_at:
                snoozes.append(row)

    def find_active(self, user_id: str | None, at: datetime) -> Snooze | None:
        """Return the user's snooze in force at `at`, or None."""
        snoozes = self._by_user.get(user_id, [])
        return next((each for each in snoozes if each.began_at <= at < each.ends_at), None)

    def iter_overlapping(self, start: datetime, end: datetime) -> Iterator[Snooze]:
        """Yield the snoozes that were in force at some time from `start` to `end`."""
        for snoozes in self._by_user.values():
            yield from (each for each in snoozes if each.began_at <= end and each.ends_at > start)
