"""Error rates with one threshold for all users, which is what an operator gets."""

from collections.abc import Mapping

import numpy as np

from model.arrays import Floats
from model.evaluation.estimate import Estimate
from model.evaluation.rates import compute_eer, compute_fnmr_at_fmr

REFERENCE_FMR = 0.01
RESAMPLE_COUNT = 500
THRESHOLD_COUNT = 2000


def estimate_pooled_rates(scores: Mapping[str, tuple[Floats, Floats]]) -> dict[str, Estimate]:
    """Return the pooled EER and the FNMR at `REFERENCE_FMR`, by metric name.

    `scores` holds each user's genuine and impostor scores. The intervals resample the users.
    """
    genuine_by_user, impostor_by_user = zip(*scores.values(), strict=True)
    genuine, impostor = np.concatenate(genuine_by_user), np.concatenate(impostor_by_user)
    values = {
        "eer_pooled": compute_eer(genuine, impostor),
        "fnmr_at_1_percent_fmr": float(
            compute_fnmr_at_fmr(genuine, impostor, np.array([REFERENCE_FMR]))[0]
        ),
    }
    if len(scores) < 2:
        return {name: Estimate(value) for name, value in values.items()}

    thresholds = np.quantile(
        np.concatenate([genuine, impostor]), np.linspace(0, 1, THRESHOLD_COUNT)
    )
    shares = np.full(len(scores), 1 / len(scores))
    multiplicities = np.random.default_rng(0).multinomial(len(scores), shares, RESAMPLE_COUNT)

    def compute_accepted_shares(scores_by_user: tuple[Floats, ...]) -> Floats:
        counts = [np.searchsorted(np.sort(each), thresholds, "right") for each in scores_by_user]
        totals = multiplicities @ np.array(counts, np.float64)
        return np.asarray(totals / totals[:, -1:])

    resamples = [
        (np.interp(0, fmr - fnmr, fmr), np.interp(REFERENCE_FMR, fmr, fnmr))
        for fmr, fnmr in zip(
            compute_accepted_shares(impostor_by_user),
            1 - compute_accepted_shares(genuine_by_user),
            strict=True,
        )
    ]
    intervals = np.quantile(resamples, [0.025, 0.975], axis=0).T.tolist()
    return {
        name: Estimate(value, min(low, value), max(high, value))
        for (name, value), (low, high) in zip(values.items(), intervals, strict=True)
    }
