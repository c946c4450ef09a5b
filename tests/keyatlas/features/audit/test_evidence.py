import csv
import hashlib
import html
import io
import re
import subprocess
import sys
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from capture.files.reader import read_attempts
from keyatlas.application import open_application
from keyatlas.core.clock import get_utc_now
from keyatlas.core.errors import InvalidInputError, NotFoundError
from keyatlas.features.audit import uptime
from keyatlas.features.audit.commands.evidence import verify_export
from keyatlas.features.audit.evidence.schemas import EvidenceQuery
from keyatlas.features.audit.evidence.seal import verify_seal
from keyatlas.features.audit.service import evidence
from keyatlas.features.audit.service.evidence import (
    export_evidence,
    list_reviewers,
    read_evidence,
    sample_accepted,
)
from keyatlas.features.audit.service.trail import search_trail
from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.review.service.reviews import review_sessions
from keyatlas.features.review.service.snoozes import snooze_user
from store.outages import ServerHeartbeat, save_server_heartbeat
from tests.keyatlas.features.review.harness import MARKUP_NAME, ReviewHarness
from tests.support.deployment import Deployment, wait_until
from tests.support.records import set_clock_offset

AUDITORS_PAGE = Path(__file__).parents[4] / "docs" / "auditors.md"


def build_query(**filters):
    return EvidenceQuery(
        get_utc_now() - timedelta(days=1), get_utc_now() + timedelta(days=1), **filters
    )


def add_sample_cases(harness):
    harness.add_login("eli", "flagged", ago_s=3 * 86_400)
    markup_case = harness.add_login(MARKUP_NAME, "flagged", source="@SUM(A1)", ago_s=600)
    harness.add_login("ann", "flagged")
    accepted = [harness.add_login("ben", "accepted") for _ in range(8)]
    for _ in range(3):
        harness.add_login("dev", "unscored", "pasted")
    harness.run(
        review_sessions,
        [markup_case],
        "impostor",
        note="=cmd|<b>",
        by=harness.create_account("<i>analyst"),
    )
    harness.run(snooze_user, "cleo", timedelta(hours=1), "A bandaged hand")
    return markup_case, accepted


@pytest.fixture
def export(harness, monkeypatch):
    def run_in_process(job, *arguments, progress, **_):
        return job(*arguments, progress=progress)

    monkeypatch.setattr(evidence, "run_in_subprocess", run_in_process)
    add_sample_cases(harness)
    query = build_query(zone="Asia/Kolkata", sample_size=3, seed=7)
    return harness.run(export_evidence, query, "https://keyatlas.example.org")


def test_read_evidence_totals_cover_all_cases_of_period(harness):
    add_sample_cases(harness)
    overview = harness.run(read_evidence, build_query(), limit=1)
    totals = overview.totals
    assert (len(overview.cases), totals.cases, totals.unreviewed) == (1, 3, 2)
    assert totals.by_reviewer == {"<i>analyst": 1}
    assert 600 <= totals.median_wait_s < 900
    assert totals.logins == {"accepted": 8, "uncertain": 0, "flagged": 2, "unscored": 3}


def test_read_evidence_applies_each_filter(harness):
    add_sample_cases(harness)

    def list_users(**filters):
        return [case.user for case in harness.run(read_evidence, build_query(**filters)).cases]

    assert list_users(states=("open",)) == ["dev", "ann"]
    assert list_users(reviewer="<I>analyst") == list_users(user=MARKUP_NAME) == [MARKUP_NAME]
    assert list_users(causes=("unscored",)) == ["dev"]


@pytest.mark.parametrize(
    ("filters", "error", "message"),
    [
        ({"zone": "Mars/Base"}, InvalidInputError, "not a time zone"),
        ({"zone": "../x"}, InvalidInputError, "not a time zone"),
        ({"states": ("x",)}, InvalidInputError, "state 'x'"),
        ({"causes": ("x",)}, InvalidInputError, "cause 'x'"),
        ({"reviewer": "nobody"}, NotFoundError, "named 'nobody'"),
    ],
)
def test_read_evidence_rejects_invalid_filter(harness, filters, error, message):
    with pytest.raises(error, match=message):
        harness.run(read_evidence, build_query(**filters))


def test_sample_accepted_matches_documented_md5_ranking(harness):
    _, accepted = add_sample_cases(harness)
    for seed in (1, 2):
        sample = harness.run(sample_accepted, build_query(sample_size=3, seed=seed))
        ranked = sorted(accepted, key=lambda seq: hashlib.md5(f"{seed}:{seq}".encode()).digest())
        assert [item.login.seq for item in sample] == sorted(ranked[:3])


def test_read_evidence_lists_outages_before_between_and_after_runs(harness, monkeypatch):
    for hours in (-6, -3):
        set_clock_offset(monkeypatch, hours=hours)
        with uptime.record_uptime(harness.context):
            set_clock_offset(monkeypatch, hours=hours + 1)
        if hours == -6:
            with harness.context.database.write() as cursor:
                save_server_heartbeat(cursor, ServerHeartbeat(get_utc_now(), stopped=False))
            harness.add_login("ann", "accepted", ago_s=-3600)
    monkeypatch.undo()
    outages = harness.run(read_evidence, build_query()).outages
    assert [round(outage.seconds / 3600) for outage in outages] == [18, 1, 2]
    words = ("not been started", "without warning", "was stopped")
    assert all(word in outage.sentence for word, outage in zip(words, outages, strict=True))


def test_record_uptime_reports_suspended_machine_as_outage(harness, monkeypatch):
    monkeypatch.setattr(uptime, "HEARTBEAT_INTERVAL_S", 0.05)
    harness.context.serving = True
    with uptime.record_uptime(harness.context):
        set_clock_offset(monkeypatch, hours=2)
        [outage] = wait_until(lambda: harness.run(read_evidence, build_query()).outages[1:])
    assert round(outage.seconds / 3600) == 2


def test_report_states_its_query_and_escapes_user_text(export):
    report = export.files["evidence.html"].decode()
    text = html.unescape(re.sub(r"<[^>]*>", "", report))
    for stated in ("Asia/Kolkata", " IST", "everyone", "A bandaged hand", "not been started"):
        assert stated in text
    assert MARKUP_NAME in text and "=cmd|<b>" in text and "3 of 8, drawn with seed 7" in text
    assert not re.search(r"<(img|i|link)\b", report)
    assert "https://keyatlas.example.org/audit?attempt=" in report


def test_tables_are_spreadsheet_safe_and_readable_as_attempts(export, tmp_path):
    rows = list(csv.DictReader(io.StringIO(export.files["evidence.csv"].decode("utf-8-sig"))))
    assert not [cell for row in rows for cell in row.values() if cell.startswith(tuple("=+-@"))]
    [markup_case] = [row for row in rows if row["outcome"]]
    assert (markup_case["user"], markup_case["reviewer"]) == (f"'{MARKUP_NAME}", "<i>analyst")
    assert markup_case["received_at"].endswith("+05:30")
    stored = pq.read_table(io.BytesIO(export.files["evidence.parquet"])).to_pydict()
    assert stored["selection"] == ["case"] * 5 + ["sample"] * 3
    for name in ("evidence.csv", "evidence.parquet"):
        (tmp_path / name).write_bytes(export.files[name])
        table = read_attempts([tmp_path / name])
        assert list(table.user) == stored["user"]
        assert list(table.usable) == [False] * 3 + [True] * 5
        assert table.keys_ms[3:, -1, 1] == pytest.approx(stored["release_11_ms"][3:], abs=0.001)


def test_export_evidence_is_recorded_in_audit_trail(harness, export):
    [record] = harness.run(search_trail, kinds=("export",))
    assert (record.details["cases"], export.head.split(":")[0]) == (3, str(record.seq))
    assert harness.run(verify_trail, export.head).intact


def test_verify_seal_rejects_each_kind_of_forgery(export):
    tables = dict(export.files)
    report = tables.pop("evidence.html")
    seal = verify_seal(report, tables, export.head)
    body = report.removesuffix(seal.line).replace(b"Impostor", b"Genuine")
    content = seal.content.replace(seal.digests["evidence.html"], hashlib.sha256(body).hexdigest())
    forgeries = {
        "was changed after": (body + seal.line, {}),
        "does not end in a seal": (report + b"<p>All is well.</p>\n", {}),
        "seal was changed": (report.replace(b"Sealed under", b"<h1>Sealed under"), {}),
        "not exported with": (report, {"a.csv": tables["evidence.csv"] + b"\n"}),
        "not the one given": (body + replace(seal, content=content).line, tables),
    }
    for message, forged in forgeries.items():
        with pytest.raises(InvalidInputError, match=message):
            verify_seal(*forged, export.head)


@pytest.fixture
def export_directory(export, tmp_path):
    directory = tmp_path / "export"
    directory.mkdir()
    for name, content in export.files.items():
        (directory / name).write_bytes(content)
    return directory


def test_verify_checks_the_tables_of_a_renamed_report(export_directory, capsys):
    verify_export((export_directory / "evidence.html").rename(export_directory / "q1.html"))

    assert re.search(r"q1\.html.*evidence\.csv.*evidence\.parquet", capsys.readouterr().out)


def test_verify_rejects_an_edited_table_beside_a_renamed_report(export_directory):
    report = (export_directory / "evidence.html").rename(export_directory / "q1.html")
    (export_directory / "evidence.csv").write_text("edited")

    with pytest.raises(InvalidInputError, match=r"evidence\.csv was changed"):
        verify_export(report)


def test_verify_names_each_missing_table(export_directory):
    (export_directory / "evidence.csv").unlink()
    (export_directory / "evidence.parquet").unlink()

    with pytest.raises(
        InvalidInputError, match=r"evidence\.csv could not be .*evidence\.parquet could not"
    ):
        verify_export(export_directory)


def test_verify_rejects_one_table_given_for_both(export_directory):
    with pytest.raises(InvalidInputError, match=r"evidence\.csv could not be checked"):
        verify_export(export_directory, [export_directory / "evidence.parquet"] * 2)


def test_read_evidence_accepts_each_reviewer_that_cases_display(harness):
    add_sample_cases(harness)
    harness.run(review_sessions, [harness.add_login("ben", "flagged")], "genuine")
    displayed = {case.reviewer for case in harness.run(read_evidence, build_query()).cases} - {None}

    assert set(harness.run(list_reviewers)) == displayed == {"<i>analyst", "command-line"}
    for reviewer in displayed:
        [case] = harness.run(read_evidence, build_query(reviewer=reviewer)).cases
        assert case.reviewer == reviewer


def test_documented_seal_check_works_without_keyatlas(export, tmp_path):
    [method] = re.findall(r"```python\n(.*?)```", AUDITORS_PAGE.read_text("utf-8"), re.DOTALL)
    for name, content in export.files.items():
        (tmp_path / name).write_bytes(content)

    def check():
        command = [sys.executable, "-S", "-c", method]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert check().stdout.strip() == export.head
    (tmp_path / "evidence.csv").write_bytes(b"")
    assert check().returncode != 0


@pytest.mark.slow
def test_evidence_commands_list_sample_export_and_verify(review_deployment, tmp_path):
    with open_application(review_deployment.data_directory) as context:
        add_sample_cases(ReviewHarness(context))
    listed = review_deployment.run(
        "evidence", "list", "--state", "impostor", "--to", f"{get_utc_now():%F}"
    )
    assert MARKUP_NAME in listed.stdout and "1 case (1 listed)" in listed.stderr
    assert (
        review_deployment.run("evidence", "sample", "--sample", 2).stdout.count("/review?attempt=")
        == 2
    )
    out = tmp_path / "out"
    head = review_deployment.run("evidence", "export", "--out", out).stdout.strip()
    assert "exists already" in review_deployment.run_expecting_failure(
        "evidence", "export", "--out", out
    )
    assert "is not a date" in review_deployment.run_expecting_failure(
        "evidence", "list", "--from", "last week"
    )
    elsewhere = Deployment(tmp_path / "no-home")
    assert "evidence.parquet" in elsewhere.run("evidence", "verify", out, "--head", head).stdout
    assert not elsewhere.path.exists()
