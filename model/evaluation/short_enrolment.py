"""Error rates as a function of enrolment size.

They are measured on the split's impostors, enrolled after training. The network was trained on all
of a user's enrolment rows, so a profile from a subset of those would give optimistic rates.
"""

from model.arrays import RowIndices
from model.evaluation.context import EvaluationContext
from model.evaluation.estimate import MetricsByUser, group_by_metric
from model.evaluation.rates import compute_eer, compute_verdict_rate
from model.evaluation.splits import MIN_TEST_ATTEMPTS, Split, concatenate_rows
from model.evaluation.trials import MAX_IMPOSTOR_TRIALS
from model.verdict import Verdict

SHORT_ENROLMENT_SIZES = (20, 50, 100)
ENROLMENT_SIZES = (20, 30, 50, 75, 100, 150, 200, 300, 500)


def evaluate_short_enrolment(context: EvaluationContext) -> MetricsByUser:
    """Return verdict rates on an unseen user's next sitting, after enrolling their first attempts.

    A permissive profile raises few false flags, so its FMR is measured too.
    """
    split = context.split
    values_by_user: dict[str, dict[str, float]] = {}
    for user in split.impostors:
        rows, sittings = split.get_rows(user), split.get_sitting_numbers(user)
        impostor_rows = _select_impostor_rows(split, user)
        values = values_by_user[user] = {}
        for size in (size for size in SHORT_ENROLMENT_SIZES if size < len(rows)):
            genuine_rows = rows[sittings == sittings[size - 1] + 1]
            if len(genuine_rows) < MIN_TEST_ATTEMPTS:
                continue
            profile = context.build_profile_from_rows(rows[:size])
            verdicts = context.decide_rows(profile, genuine_rows, adapt=True).verdict
            for verdict in (Verdict.FLAGGED, Verdict.ACCEPTED):
                rate = compute_verdict_rate(verdicts, verdict)
                values[f"next_sitting_{verdict}_after_{size}"] = rate
            if len(impostor_rows):
                verdicts = context.decide_rows(profile, impostor_rows, adapt=False).verdict
                fmr = compute_verdict_rate(verdicts, Verdict.ACCEPTED)
                values[f"strangers_accepted_after_{size}"] = fmr
    return group_by_metric(values_by_user)


def compute_eer_by_enrolment_size(context: EvaluationContext) -> dict[int, MetricsByUser]:
    """Return unseen users' EERs by enrolment size, always on the same test attempts.

    The series "first" enrols the earliest attempts, as stopping early does. "latest" enrols those
    just before the test, which separates the effect of size from that of practice.
    """
    split = context.split
    eers: dict[int, MetricsByUser] = {}
    for user in split.impostors:
        impostor_rows = _select_impostor_rows(split, user)
        if not len(impostor_rows):
            continue
        all_rows = split.enrolment_rows[user]
        for size in (size for size in ENROLMENT_SIZES if size <= len(all_rows)):
            for series, rows in (("first", all_rows[:size]), ("latest", all_rows[-size:])):
                profile = context.build_profile_from_rows(rows)
                eers.setdefault(size, {}).setdefault(series, {})[user] = compute_eer(
                    context.score_rows(profile, split.test_rows[user]),
                    context.score_rows(profile, impostor_rows),
                )
    return eers


def _select_impostor_rows(split: Split, user: str) -> RowIndices:
    rows = concatenate_rows(split.test_rows[other] for other in split.impostors if other != user)
    return rows[:: 1 + len(rows) // MAX_IMPOSTOR_TRIALS]
