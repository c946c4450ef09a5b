"""The operations behind the Explore page: sampling, projection, export and exclusion."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.errors import ConflictError, InvalidInputError
from keyatlas.core.permissions import ADMINS, STAFF, Actor, operation
from keyatlas.core.spreadsheet import to_csv
from keyatlas.core.validation import parse_time_zone
from keyatlas.features.review.service.cases import open_case_snapshot
from keyatlas.features.verification.timing_comparison import list_timing_names
from keyatlas.features.visualisation.context import VisualisationContext
from keyatlas.features.visualisation.explore.attempts import (
    ExploredAttempt,
    build_attempt_views,
    encode_attempts,
    load_visible_attempts,
    require_visible_attempts,
)
from keyatlas.features.visualisation.explore.catalogue import (
    MAX_SAMPLE_SIZE,
    FeatureSpace,
    ProjectionRequest,
)
from keyatlas.features.visualisation.explore.drift_trails import DriftTrails, poll_drift_trails
from keyatlas.features.visualisation.explore.jobs import Projection, round_to_list
from keyatlas.features.visualisation.explore.polling import ViewStatus
from keyatlas.features.visualisation.explore.projections import poll_projection
from keyatlas.features.visualisation.explore.risk_map import RiskMap, poll_risk_map
from keyatlas.features.visualisation.explore.sampling import AttemptSampler, LoginPath
from model.enrolment import MIN_ENROLMENT_ATTEMPTS, group_rows_by_label
from store import samples
from store.audit.chain import AuditKind
from store.profile_log import ProfileAction
from store.rows import update

# To remove more, discard the whole sitting on the People page.
MAX_EXCLUDED_ATTEMPTS = 100
OUTLINE_TIMEOUT_S = 5.0
_EXPORT_COLUMNS = ("attempt", "user", "kind", "score", "review", "received_at", "sitting")


@dataclass(frozen=True)
class TimingName:
    """The kind, short label and full name of one hold or gap."""

    kind: str
    label: str
    name: str


@dataclass(frozen=True)
class ExploreSample:
    """A sample. `attempts` and the rows of each of `spaces` are in order of `seq`.

    A sample around an attempt or a user has a `path`.
    """

    edition: str
    parts: list[str]
    timings: list[TimingName]
    attempts: list[ExploredAttempt]
    spaces: dict[FeatureSpace, list[list[float]]]
    path: LoginPath | None


@operation(STAFF)
def read_sample_version(context: VisualisationContext, actor: Actor) -> str:
    """Return a string that changes with a new model or an erasure, which invalidate a sample."""
    config = context.config
    return f"{config.model.number if config.model else 0}-{len(config.tables.erasures)}"


@operation(STAFF)
def draw_sample(
    context: VisualisationContext,
    actor: Actor,
    *,
    attempt_seq: int | None = None,
    name: str | None = None,
    seed: int = 0,
) -> ExploreSample:
    """Return a sample around `attempt_seq`, or else around user `name`, or else of all users."""
    version, model = read_sample_version(context, actor), context.get_state_cache().model
    # Neighbours come from the outline cache. Wait before opening a cursor, which would block a
    # database rewrite.
    is_global = attempt_seq is None and name is None
    outlines_complete = is_global or context.outlines.wait_until_complete(OUTLINE_TIMEOUT_S)
    with open_case_snapshot(context) as cursor:
        config = context.config
        sampler = AttemptSampler(context, cursor, seed, outlines_complete=outlines_complete)
        if attempt_seq is not None:
            strata = sampler.sample_around_attempt(attempt_seq)
        else:
            strata = (
                sampler.sample_all_users() if name is None else sampler.sample_around_user(name)
            )
        batch = load_visible_attempts(
            cursor, config, [seq for stratum in strata for seq in stratum.seqs]
        )
        encoded = encode_attempts(cursor, config, model, batch)
        path = None
        if attempt_seq is not None:
            path = sampler.find_path(batch.user_id[batch.seq == attempt_seq].item(), attempt_seq)
        elif name is not None:
            path = sampler.find_path(config.get_user(name).id, None)
        sample = ExploreSample(
            version,
            [stratum.description for stratum in strata if stratum.seqs],
            _list_timing_names(config),
            build_attempt_views(cursor, config, batch),
            {
                "embeddings": round_to_list(encoded.embedding),
                "timings": round_to_list(encoded.timings),
            },
            path,
        )
    context.timing_access.record_read(actor, batch.user_id.tolist())
    return sample


@operation(STAFF)
def prepare_projection(
    context: VisualisationContext, actor: Actor, request: ProjectionRequest
) -> ViewStatus[Projection]:
    """Start the projection unless it is cached, and return the job's status.

    A slow projection is cancelled if it is not polled for `PROJECTION_IDLE_TIMEOUT_S`.
    """
    return poll_projection(context, request)


@operation(STAFF)
def prepare_risk_map(
    context: VisualisationContext, actor: Actor, name: str, seqs: Sequence[int]
) -> ViewStatus[RiskMap]:
    """Start the risk map of `name` with the path `seqs` unless cached, and return its status."""
    return poll_risk_map(context, name, seqs)


@operation(STAFF)
def prepare_drift_trails(
    context: VisualisationContext, actor: Actor, name: str, seqs: Sequence[int]
) -> ViewStatus[DriftTrails]:
    """Start the drift of `name` within the sample `seqs` unless cached, and return its status."""
    return poll_drift_trails(context, name, seqs)


@operation(STAFF)
def export_attempts(
    context: VisualisationContext, actor: Actor, seqs: Sequence[int], zone: str = "UTC"
) -> str:
    """Return the attempts as CSV, with times in `zone`, and audit their numbers and its digest."""
    _check_count(seqs, MAX_SAMPLE_SIZE)
    with open_case_snapshot(context) as cursor:
        config = context.config
        attempts = build_attempt_views(
            cursor, config, require_visible_attempts(cursor, config, seqs)
        )
    # Columns are numbered, because a password can repeat a character.
    timings = [
        f"{each.kind} {index // 2 + 1} {each.label} (ms)"
        for index, each in enumerate(_list_timing_names(config))
    ]
    text = to_csv([*_EXPORT_COLUMNS, *timings], map(_to_csv_row, attempts), parse_time_zone(zone))
    with context.begin_unit_of_work(actor, alters_config=False) as unit_of_work:
        unit_of_work.add_audit_event(
            AuditKind.EXPORT,
            what="explored attempts",
            attempts=[each.seq for each in attempts],
            sha256=hashlib.sha256(text.encode()).hexdigest(),
        )
    return text


@operation(ADMINS)
def exclude_from_enrolment(context: VisualisationContext, actor: Actor, seqs: Sequence[int]) -> int:
    """Retract enrolment attempts from their profiles and later trainings, and return the count."""
    _check_count(seqs, MAX_EXCLUDED_ATTEMPTS)
    with context.begin_unit_of_work(actor) as unit_of_work:
        config = context.config
        batch = require_visible_attempts(unit_of_work.cursor, config, seqs)
        rows_by_user = group_rows_by_label(batch.user_id)
        for user_id, enrolled_seqs in samples.get_enrolment_seqs(
            unit_of_work.cursor, list(rows_by_user)
        ).items():
            excluded, name = batch.seq[rows_by_user[user_id]].tolist(), config.names[user_id]
            if unknown_seqs := set(excluded) - set(enrolled_seqs):
                raise ConflictError(
                    f"Attempt {min(unknown_seqs)} is not in the enrolment of {name!r}."
                )
            if len(enrolled_seqs) - len(excluded) < MIN_ENROLMENT_ATTEMPTS <= len(enrolled_seqs):
                raise ConflictError(
                    f"That would leave {name!r} with under {MIN_ENROLMENT_ATTEMPTS} "
                    "enrolment attempts, which a trained model needs. "
                    "Reset their enrolment on the People page instead."
                )
            # A top-up's target is a profile size, so a smaller profile would reopen it.
            update(unit_of_work.cursor, replace(config.users[user_id], top_up_until=0))
            unit_of_work.add_audit_event(
                AuditKind.ENROLMENT,
                user_id,
                rows=unit_of_work.create_log_entries(user_id, ProfileAction.RETRACT, excluded),
                action="attempts excluded",
                attempts=excluded,
                count=len(excluded),
            )
    return len(batch)


def _check_count(seqs: Sequence[int], max_count: int) -> None:
    if not 0 < len(seqs) <= max_count:
        raise InvalidInputError(f"Choose 1 to {max_count:,} attempts at a time, not {len(seqs):,}.")


def _list_timing_names(config: ConfigSnapshot) -> list[TimingName]:
    """Return the timings' names, as an attempt's explanation gives them."""
    if config.password is None:
        return []
    return [TimingName(*each) for each in list_timing_names(config.password)]


def _to_csv_row(attempt: ExploredAttempt) -> list[object]:
    fields = [attempt.seq, attempt.user, attempt.kind, attempt.score, attempt.review]
    return [*fields, attempt.received_at, attempt.sitting, *attempt.timings_ms]
