from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from keyatlas.features.review.snooze_index import SnoozeIndex
from keyatlas.features.review.triage import Triage
from store.review.cases import LoginSummary
from store.review.reviews import Snooze
from tests.keyatlas.features.review.harness import RISKS

START = datetime(2026, 3, 2, 9, tzinfo=UTC)
DAY_S = 86_400


def to_time(seconds):
    return START + timedelta(seconds=seconds)


def build_attempts(*lines):
    """Each line is the second, the user and the verdict with any reasons, then any labels."""
    attempts = []
    for seq, (second, user, verdict_and_reasons, *labels) in enumerate(lines, start=1):
        verdict, *reasons = verdict_and_reasons.split()
        given_labels = labels[0] if labels else {}
        attempts.append(
            LoginSummary(
                seq, user, to_time(second), verdict, reasons, RISKS[verdict], **given_labels
            )
        )
    return attempts


def run_triage(*lines, wait_s=0, snoozes=()):
    attempts = build_attempts(*lines)
    unassigned = [attempt for attempt in attempts if attempt.session and attempt.risk is not None]
    until = attempts[-1].at + timedelta(seconds=wait_s)
    return Triage([], [], {}, 0).process_batch(attempts, unassigned, SnoozeIndex(snoozes), until)


def list_cases(*lines, **options):
    return [(case.cause, case.tries) for case in run_triage(*lines, **options).cases.values()]


def list_incidents(*lines):
    result = run_triage(*lines)
    kinds = {incident.seq: incident.kind for incident in result.incidents}
    return [(case.incident_seq, kinds.get(case.incident_seq)) for case in result.cases.values()]


SESSION = {"session": "s"}


def test_session_is_one_case_with_attempts_around_flag():
    verdicts = ["accepted", "uncertain", "flagged", "accepted"]
    [case] = run_triage(*[(n, "ann", v, SESSION) for n, v in enumerate(verdicts)]).cases.values()
    assert (case.seq, case.cause, case.tries, case.risk) == (1, "flagged", 4, 80)
    assert (case.alarm_seq, case.last_verdict, case.raised_at) == (3, "accepted", to_time(2))


def test_session_label_is_scoped_by_user_and_time():
    lines = [(0, "ann", "flagged", SESSION), (1, "ben", "flagged", SESSION)]
    assert list_cases(*lines, (7200, "ann", "flagged", SESSION)) == [("flagged", 1)] * 3


def test_uncertain_session_opens_case_only_when_abandoned():
    uncertain = (0, "ann", "uncertain", SESSION)
    assert list_cases(uncertain, wait_s=119) == []
    assert list_cases(uncertain, wait_s=120) == [("abandoned", 1)]
    assert list_cases(uncertain, (9, "ann", "accepted", SESSION), wait_s=999) == []
    assert list_cases(uncertain, (9, "ann", "accepted"), wait_s=999) == [("abandoned", 1)]
    assert list_cases(uncertain, (9, "ann", "unscored pasted", SESSION), wait_s=999) == [
        ("abandoned", 2)
    ]


def test_unscored_attempts_accumulate_across_accepted_logins():
    pasted = [(hour * 3600, "ann", "unscored pasted") for hour in (0, 5, 10, 15)]
    assert list_cases(*pasted[:2]) == []
    assert list_cases(*pasted[:2], (20_000, "ann", "accepted"), *pasted[2:]) == [("unscored", 4)]
    assert list_cases(*pasted[:2], (DAY_S + 1, "ann", "unscored pasted")) == []


def test_unscored_attempt_corrected_at_once_is_not_counted():
    lines = [
        (hour * 3600 + second, "ann", verdict_and_reasons, {"session": f"{hour}"})
        for hour in range(5)
        for second, verdict_and_reasons in enumerate(["unscored mistyped", "accepted"])
    ]
    assert list_cases(*lines) == []


def test_unknown_names_are_counted_by_source():
    lines = [(n, None, "unscored unknown_user", {"source": f"{n % 2}"}) for n in range(5)]
    [case] = run_triage(*lines).cases.values()
    assert (case.user_id, case.source, case.tries) == (None, "0", 3)


def test_exempt_users_open_no_case():
    result = run_triage(*[(n, f"u{n % 6}", "unscored exempt", {"source": "a"}) for n in range(30)])
    assert (result.cases, result.memberships, result.changes) == ({}, {}, {})


def test_case_is_provisional_only_if_all_flags_are():
    provisional_flag = (0, "ann", "flagged provisional", SESSION)
    assert run_triage(provisional_flag, provisional_flag).cases[1].provisional
    assert (
        not run_triage(provisional_flag, (1, "ann", "flagged", SESSION), provisional_flag)
        .cases[1]
        .provisional
    )


def test_many_attempts_on_one_account_form_one_incident():
    assert list_incidents(*[(n * 60, "ann", "flagged") for n in range(20)]) == [(1, "account")] * 20
    assert list_incidents(*[(n * 7200, "ann", "flagged") for n in range(9)]) == [(None, None)] * 9


def test_accepted_burst_forms_incident():
    lines = [(n, "ann", "accepted burst", {"session": f"{n}"}) for n in range(8)]
    assert (list_cases(*lines), list_incidents(*lines)) == ([("burst", 8)], [(1, "account")])


def test_source_incident_absorbs_account_incidents():
    lines = [(n, f"u{n // 6}", "flagged", {"source": "a"}) for n in range(30)]
    assert set(list_incidents(*lines)) == {(5, "source")}


def test_unscored_password_spraying_forms_incident():
    lines = [(n, f"u{n}", "unscored pasted", {"source": "a"}) for n in range(7)]
    assert list_incidents(*lines[:4]) == []
    assert list_incidents(*lines) == [(1, "source")] * 7


def test_many_users_flagged_on_one_device_form_incident():
    lines = [(n, f"u{n}", "flagged", {"device": "kiosk"}) for n in range(3)]
    assert list_incidents(*lines[:2]) == [(None, None)] * 2
    assert list_incidents(*lines) == [(1, "device")] * 3


def test_snooze_withholds_flags_but_not_replays():
    snooze = Snooze(7, "ann", "someone", to_time(0), to_time(100), None)
    result = run_triage(
        *[(n, "ann", "flagged") for n in range(1, 7)],
        (50, "ann", "flagged replay"),
        (60, "ann", "flagged", SESSION),
        (101, "ann", "flagged", SESSION),
        snoozes=[snooze],
    )
    assert [case.snooze_seq for case in result.cases.values()] == [7] * 6 + [None] * 2
    assert list(result.changes) == [("opened", 7), ("opened", 8)]


_VERDICTS = ["accepted", "accepted burst", "uncertain", "flagged", "flagged replay", "unscored ime"]
_LABELS = st.fixed_dictionaries(
    {"session": st.sampled_from([None, "a", "b"]), "source": st.sampled_from([None, "x"])}
)
_LINES = st.tuples(
    st.sampled_from([0, 1, 50, 500, 5000]),
    st.sampled_from("abcdef"),
    st.sampled_from(_VERDICTS),
    _LABELS,
)


@given(st.lists(_LINES, min_size=1, max_size=60))
def test_every_flag_belongs_to_exactly_one_case(steps):
    lines = [(sum(s[0] for s in steps[: n + 1]), *step[1:]) for n, step in enumerate(steps)]
    result = run_triage(*lines, wait_s=200)
    members = {}
    for attempt in build_attempts(*lines):
        membership = result.memberships.get(attempt.seq)
        assert attempt.verdict != "flagged" or membership.case_seq
        if membership and membership.case_seq:
            members.setdefault(membership.case_seq, []).append(attempt)
    assert members.keys() == result.cases.keys()
    for seq, case_attempts in members.items():
        case = result.cases[seq]
        assert (case.seq, case.last_seq, case.tries) == (
            case_attempts[0].seq,
            case_attempts[-1].seq,
            len(case_attempts),
        )
        assert {attempt.user_id for attempt in case_attempts} == {case.user_id}
