"""The operation that imports the rows of a file as enrolment attempts."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from capture.files.table import AttemptTable, RowFault
from keyatlas.core.errors import ConflictError, InvalidInputError
from keyatlas.core.formatting import format_count
from keyatlas.core.identifiers import compute_digest, generate_id
from keyatlas.core.names import format_name_list, normalise_name, validate_name
from keyatlas.core.permissions import ADMINS, Actor, operation
from keyatlas.core.settings import DEFAULT_PASSWORD
from keyatlas.core.unit_of_work import UnitOfWork
from keyatlas.features.configuration.service.settings import add_password
from keyatlas.features.enrolment import import_screening
from keyatlas.features.enrolment.context import EnrolmentContext
from keyatlas.features.verification.batch import get_ineligibility_reason
from keyatlas.features.verification.password_check import (
    find_password_mismatch,
    require_same_password,
)
from model.enrolment import MIN_SCORED_ATTEMPTS, group_rows_by_label
from store import attempts, profile_log
from store.arrays import pack_timings
from store.attempts import Attempt, Purpose
from store.audit.chain import AuditKind
from store.configuration import Password
from store.enrolments import find_enrolled_owners
from store.identities import Consent, Name, NameKind, User
from store.profile_log import ProfileAction
from store.rows import insert

ROWS_PER_TRANSACTION = 1000
WRITE_LOCK_YIELD_S = 0.002
MAX_LISTED_REJECTIONS = 20


@dataclass(frozen=True)
class ImportResult:
    """What an import stored and omitted. `added` counts attempts, and `people` their users."""

    added: int
    duplicate_count: int
    people: int
    new_user_count: int
    # Users who are suspended or have not consented. None of their rows were stored.
    ineligible_names: tuple[str, ...]
    still_enrolling: tuple[str, ...]
    # Rows that were readable, but scripted or copied from another user.
    rejected: tuple[RowFault, ...]
    # Users in the file who have no usable row.
    without_attempts: tuple[str, ...]

    def describe(self) -> list[str]:
        """Return the result as lines of text for users."""
        lines = [
            f"Added {format_count(self.added, 'attempt')} by "
            f"{format_count(self.people, 'person', 'people')}, {self.new_user_count} of them new."
        ]
        if self.duplicate_count:
            lines.append(f"{format_count(self.duplicate_count, 'row')} had been imported before.")
        if self.rejected:
            lines.append(f"Rows left out as scripted or copied: {len(self.rejected):,}.")
            lines += map(str, self.rejected[:MAX_LISTED_REJECTIONS])
            if (unlisted_count := len(self.rejected) - MAX_LISTED_REJECTIONS) > 0:
                lines.append(f"{unlisted_count:,} more are not listed.")
        if self.without_attempts:
            lines.append(f"No row could be used for: {format_name_list(self.without_attempts)}.")
        if self.ineligible_names:
            lines.append(
                f"Left out, as suspended or without consent: "
                f"{format_name_list(self.ineligible_names)}."
            )
        if self.still_enrolling:
            lines.append(
                f"Not scored until they have {MIN_SCORED_ATTEMPTS} attempts: "
                f"{format_name_list(self.still_enrolling)}."
            )
        return lines


@operation(ADMINS)
def import_attempts(context: EnrolmentContext, actor: Actor, table: AttemptTable) -> ImportResult:
    """Store the usable rows of `table` as enrolment attempts, creating any missing users.

    It commits `ROWS_PER_TRANSACTION` rows at a time, so that logins continue. It is idempotent:
    after an interruption, a second import adds the remaining rows.
    """
    ordered_rows = table.usable_in_typed_order
    if not len(ordered_rows):
        raise InvalidInputError("The file has no usable rows.")
    _require_distinct_names(table, ordered_rows)
    with context.import_lock:
        rejected = _screen_table(context, table)
        ordered_rows = ordered_rows[~np.isin(ordered_rows, list(rejected))]
        if not len(ordered_rows):
            raise InvalidInputError(
                f"{next(iter(rejected.values()))} No other row is usable either."
            )
        rows_by_name = {
            validate_name(name): ordered_rows[rows]
            for name, rows in group_rows_by_label(table.user[ordered_rows].astype(str)).items()
        }
        with context.begin_unit_of_work(actor) as unit_of_work:
            password = _resolve_password(context, unit_of_work, table)
            existing_users = {name: context.config.find_user(name) for name in rows_by_name}
            new_users = _add_users(
                unit_of_work, [name for name, user in existing_users.items() if user is None]
            )
        users = {name: user or new_users[name] for name, user in existing_users.items()}
        ineligible_names = tuple(
            name for name, user in users.items() if get_ineligibility_reason(user)
        )
        users = {name: user for name, user in users.items() if name not in ineligible_names}
        user_ids = [user.id for user in users.values()]
        with context.database.read() as cursor:
            known_digests = attempts.get_enrolment_digests(cursor, user_ids)
            sizes = profile_log.get_profile_sizes(cursor, password.version, user_ids)
        added_counts = {
            name: _import_user_rows(
                context, actor, user, password, table, rows_by_name[name], known_digests
            )
            for name, user in users.items()
        }
    total_counts = {
        name: added_counts[name] + (sizes[user.id].enrolled if user.id in sizes else 0)
        for name, user in users.items()
    }
    names_with_rows = {"", *table.user[ordered_rows]}
    return ImportResult(
        added=sum(added_counts.values()),
        duplicate_count=sum(
            len(rows_by_name[name]) - count for name, count in added_counts.items()
        ),
        people=sum(count > 0 for count in added_counts.values()),
        new_user_count=len(new_users),
        ineligible_names=ineligible_names,
        still_enrolling=tuple(
            name for name, total in total_counts.items() if total < MIN_SCORED_ATTEMPTS
        ),
        rejected=tuple(rejected.values()),
        without_attempts=tuple(
            name for name in dict.fromkeys(table.user) if name not in names_with_rows
        ),
    )


def _screen_table(context: EnrolmentContext, table: AttemptTable) -> dict[int, RowFault]:
    """Return a fault for each usable row that must not be enrolled, by row index."""
    config = context.config
    if config.password:
        require_same_password(table, config.password)
    timings_by_row = import_screening.pack_usable_timings(table)
    with context.database.read() as cursor:
        timings = set(timings_by_row.values())
        owners = find_enrolled_owners(cursor, config.password_version, timings)
    reasons = import_screening.screen_attempts(table, timings_by_row, owners, config)
    return {row: table.build_fault(row, reason) for row, reason in reasons.items()}


def _require_distinct_names(table: AttemptTable, rows: NDArray[np.intp]) -> None:
    spellings: dict[str, str] = {}
    for name in dict.fromkeys(table.user[rows]):
        if (first_spelling := spellings.setdefault(normalise_name(name), name)) != name:
            raise InvalidInputError(
                f"The file names both {first_spelling!r} and {name!r}, which keyatlas reads as "
                "one name. Spell them alike if they are one person, or rename one if they are two."
            )


def _resolve_password(
    context: EnrolmentContext, unit_of_work: UnitOfWork, table: AttemptTable
) -> Password:
    """Return the fixed password, creating it from `table` if none is set."""
    password = context.config.password
    if password is None:
        is_default = table.key_count == len(DEFAULT_PASSWORD) + 1 and (
            find_password_mismatch(table.characters, DEFAULT_PASSWORD, True) is None
        )
        text = DEFAULT_PASSWORD if is_default else None
        return add_password(context, unit_of_work, text, is_default, table.key_count)
    require_same_password(table, password)
    return password


def _add_users(unit_of_work: UnitOfWork, names: Sequence[str]) -> dict[str, User]:
    users = {
        name: User(generate_id(), unit_of_work.now, Consent.IMPORTED, confirmed=True)
        for name in names
    }
    insert(unit_of_work.cursor, list(users.values()))
    insert(
        unit_of_work.cursor,
        [Name(NameKind.USER, normalise_name(name), name, users[name].id) for name in users],
    )
    for user in users.values():
        unit_of_work.add_audit_event(AuditKind.USER, user.id, action="imported")
    return users


def _import_user_rows(
    context: EnrolmentContext,
    actor: Actor,
    user: User,
    password: Password,
    table: AttemptTable,
    rows: NDArray[np.intp],
    known_digests: set[UUID],
) -> int:
    """Store the `rows` whose digests are not in `known_digests`, and return their count."""
    digests = zip(rows, _iter_row_digests(user, password, table.keys_ms[rows]), strict=True)
    new_rows = [(row, digest) for row, digest in digests if digest not in known_digests]
    known_digests.update(digest for _, digest in new_rows)
    for start in range(0, len(new_rows), ROWS_PER_TRANSACTION):
        with context.begin_unit_of_work(actor, alters_config=False) as unit_of_work:
            config = context.config
            if config.users.get(user.id) != user or config.password != password:
                raise ConflictError(
                    "The password or one of the file's people was changed meanwhile, so the import "
                    "stopped. Import the file again to add the rest."
                )
            _add_attempts(
                unit_of_work, user, password, table, new_rows[start : start + ROWS_PER_TRANSACTION]
            )
        if context.serving:
            # The write lock is not fair, so sleep to let queued logins acquire it.
            time.sleep(WRITE_LOCK_YIELD_S)
    return len(new_rows)


def _add_attempts(
    unit_of_work: UnitOfWork,
    user: User,
    password: Password,
    table: AttemptTable,
    rows: Sequence[tuple[int, UUID]],
) -> None:
    new_attempts = [
        Attempt(
            seq=unit_of_work.allocate_seq(Attempt),
            id_digest=digest,
            request_digest=None,
            id=None,
            user_id=user.id,
            purpose=Purpose.ENROLMENT,
            password_version=password.version,
            timings=pack_timings(table.keys_ms[row]),
            typed_at=None,
            received_at=unit_of_work.now,
            sitting=int(table.sitting[row]),
            recorder="file",
        )
        for row, digest in rows
    ]
    entries = unit_of_work.create_log_entries(
        user.id, ProfileAction.ENROL, [attempt.seq for attempt in new_attempts]
    )
    unit_of_work.add_audit_event(
        AuditKind.ENROLMENT,
        user.id,
        rows=[*new_attempts, *entries],
        action="imported",
        count=len(new_attempts),
    )


def _iter_row_digests(
    user: User, password: Password, keys_ms: NDArray[np.float64]
) -> Iterator[UUID]:
    """Yield an idempotency key for each row of the (n, K, 2) `keys_ms`.

    Identical rows in one file are distinguished by their occurrence number.
    """
    occurrences: Counter[str] = Counter()
    for times_ms in keys_ms:
        # Adding zero turns -0.0 into 0.0.
        timings = pack_timings(times_ms + 0.0).hex()
        occurrences[timings] += 1
        yield compute_digest(
            user.id, user.enrolment_round, password.version, timings, occurrences[timings]
        )
