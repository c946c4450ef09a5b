"""The display label of each evaluation metric, grouped by the report's tables."""

from dataclasses import dataclass

from keyatlas.core.formatting import Unit
from model.evaluation.short_enrolment import SHORT_ENROLMENT_SIZES


@dataclass(frozen=True)
class MetricLabel:
    """How one metric is displayed."""

    name: str  # the key in `Evaluation.figures`
    label: str
    unit: Unit = "share"


METRIC_TABLES = {
    "verdicts": (
        MetricLabel("strangers_accepted", "Strangers accepted (FMR)"),
        MetricLabel("strangers_flagged", "Strangers flagged"),
        MetricLabel("genuine_accepted", "Owners accepted"),
        MetricLabel("genuine_flagged", "Owners flagged"),
    ),
    "errors": (
        MetricLabel("eer_practised", "Strangers who have practised the password"),
        MetricLabel("eer_practised_adaptive", "The same, while profiles learn"),
        MetricLabel("eer_novice", "Strangers typing it for the first five times"),
        MetricLabel("eer_novice_adaptive", "The same, while profiles learn"),
        MetricLabel("eer_insider", "Other enrolled users"),
        MetricLabel("eer_newcomer", "Practised strangers, against users enrolled after training"),
    ),
    "shared_threshold": (
        MetricLabel("eer_pooled", "Pooled equal error rate"),
        MetricLabel("fnmr_at_1_percent_fmr", "Owners not accepted (FNMR) at 1% FMR"),
    ),
    "sessions": (
        MetricLabel("session_owner_accepted", "Owners' sessions that end accepted"),
        MetricLabel("session_owner_flagged", "Owners' sessions that end flagged"),
        MetricLabel("session_stranger_accepted", "Strangers' sessions that end accepted"),
        MetricLabel(
            "ten_tries_fresh_sessions", "Strangers in within 10 tries, each in a fresh session"
        ),
        MetricLabel("ten_tries_with_retries", "Strangers in within 10 tries, taking every retry"),
        MetricLabel("ten_tries_alone", "Strangers in within 10 tries, each judged alone"),
    ),
    "forgery": (
        MetricLabel("forgery_in_sessions", "Users who fall, in login sessions"),
        MetricLabel("forgery_alone", "Users who fall, if each try is judged alone"),
    ),
    "poisoning": (
        MetricLabel("poisoning_frozen_accepted", "Tries that a frozen profile accepts"),
        MetricLabel(
            "poisoning_gain_owner_active", "Points gained, with the owner active", "points"
        ),
        MetricLabel("poisoning_gain_owner_away", "Points gained, with the owner away", "points"),
    ),
    "small_starts": tuple(
        MetricLabel(f"{name}_after_{size}", f"{label}, after {size} repetitions")
        for name, label in (
            ("next_sitting_flagged", "Owners flagged"),
            ("next_sitting_accepted", "Owners accepted"),
            ("strangers_accepted", "Practised strangers accepted"),
        )
        for size in SHORT_ENROLMENT_SIZES
    ),
    "map": (
        MetricLabel(
            "map_neighbourhood_hit", "An attempt's 7 nearest neighbours that are the same user's"
        ),
        MetricLabel("map_silhouette", "Silhouette, from -1 (mixed up) to 1 (well apart)", "plain"),
        MetricLabel(
            "map_trustworthiness", "Trustworthiness: 1 if neighbours are true ones", "plain"
        ),
        MetricLabel(
            "map_within_user_correlation",
            "Rank correlation of map and embedding distances, within a user",
            "plain",
        ),
        MetricLabel("map_between_user_correlation", "The same, between users' centres", "plain"),
        MetricLabel(
            "map_neighbour_recall", "The 10 nearest embeddings among the 10 nearest on the map"
        ),
        MetricLabel(
            "map_cluster_radius",
            "A cloud's median radius, over the distance between neighbours",
            "plain",
        ),
        MetricLabel("map_accepted_inside", "Accepted attempts inside the claimed user's outline"),
        MetricLabel("map_flagged_outside", "Flagged attempts outside it"),
        MetricLabel("map_strangers_in_open", "Strangers' attempts that fit nobody, in open space"),
        MetricLabel(
            "map_newcomer_accepted_inside", "Accepted inside, for users enrolled after training"
        ),
        MetricLabel("map_newcomer_silhouette", "Those users' silhouette after retraining", "plain"),
        MetricLabel(
            "map_shift_on_retraining", "Clusters' movement on retraining, of the map's diagonal"
        ),
        MetricLabel("map_shift_on_enrolment", "The same, when users enrol without retraining"),
        MetricLabel(
            "map_move_by_jitter", "An attempt's movement under 5 ms of jitter, of the diagonal"
        ),
        MetricLabel("map_move_by_1_ms_clock", "The same, with a clock that steps by 1 ms"),
        MetricLabel("map_move_by_16_ms_clock", "The same, with a clock that steps by 16 ms"),
    ),
    "cost": (
        MetricLabel("train_seconds", "One training, on the machine that ran this", "seconds"),
    ),
}
