"""`keyatlas evidence`."""

import secrets
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from keyatlas.core.errors import ConflictError, InvalidInputError
from keyatlas.core.terminal import (
    JsonOption,
    build_url,
    get_data_directory,
    open_client,
    print_json,
    print_notice,
    print_result,
    print_table,
    require_existing_database,
    show_progress_bar,
)
from keyatlas.core.validation import parse_time_zone
lazy from keyatlas.core.formatting import format_count
lazy from keyatlas.features.audit.evidence.schemas import (
    STATE_TITLES,
    EvidenceQuery,
)
lazy from keyatlas.features.audit.evidence.seal import (
    CSV_NAME,
    PARQUET_NAME,
    REPORT_NAME,
    verify_seal,
)
lazy from keyatlas.features.audit.service.evidence import (
    export_evidence,
    read_evidence,
    sample_accepted,
)
lazy from keyatlas.features.review.labels import UNKNOWN_USER_LABEL, format_duration
lazy from keyatlas.features.review.schemas import format_attempt_path

app = typer.Typer(help="List, export and verify a period's cases.", no_args_is_help=True)
DEFAULT_DAYS = 30

Start = Annotated[
    str | None,
    typer.Option(
        "--from", metavar="DATE", help="A date, or date and time.", show_default="30 days before"
    ),
]
End = Annotated[
    str | None,
    typer.Option("--to", metavar="DATE", help="A date is included whole.", show_default="now"),
]
Zone = Annotated[str, typer.Option("--time-zone", help="For the dates given and the times shown.")]
User = Annotated[str | None, typer.Option(help="Only this claimed user.")]
Reviewer = Annotated[str | None, typer.Option(help="Only this account, or token id.")]
States = Annotated[
    list[str] | None,
    typer.Option("--state", help="open (not reviewed), snoozed, impostor, genuine or dismissed."),
]
Causes = Annotated[
    list[str] | None,
    typer.Option(
        "--cause", help="flagged, replay, scripted, abandoned, burst, unscored or reported."
    ),
]
SampleSize = Annotated[int, typer.Option("--sample", help="How many accepted logins to draw.")]
Seed = Annotated[int | None, typer.Option(help="Draws an earlier sample again.")]


@app.command("list")
def list_cases(
    ctx: typer.Context,
    start: Start = None,
    end: End = None,
    zone: Zone = "UTC",
    user: User = None,
    reviewer: Reviewer = None,
    states: States = None,
    causes: Causes = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="The most cases to list.")] = 200,
    as_json: JsonOption = False,
) -> None:
    """List cases with their reviewer, outcome and time to review, newest first."""
    query = _build_query(ctx, start, end, zone, user, reviewer, states, causes)
    with open_client(ctx) as client:
        overview, site_url = client.run(read_evidence, query, limit=limit), build_url(client, "")
    if as_json:
        print_json(overview.cases)
        return
    rows = (
        (
            query.format_time(case.raised_at),
            case.user or UNKNOWN_USER_LABEL,
            case.cause,
            None if case.risk is None else round(case.risk),
            STATE_TITLES[case.state],
            case.reviewer,
            format_duration(case.time_to_review_s),
            site_url + case.path,
        )
        for case in overview.cases
    )
    print_table(["raised", "user", "cause", "risk", "outcome", "reviewer", "took", "link"], rows)
    totals = overview.totals
    print_notice(
        f"From {query.format_time(query.start)} until {query.format_time(query.end)}: "
        f"{format_count(totals.cases, 'case')} ({len(overview.cases):,} listed), "
        f"{totals.unreviewed:,} not reviewed, {format_count(len(overview.outages), 'outage')}, "
        f"{format_count(len(overview.snoozes), 'snooze')}."
    )


@app.command("sample")
def sample_logins(
    ctx: typer.Context,
    start: Start = None,
    end: End = None,
    zone: Zone = "UTC",
    user: User = None,
    size: SampleSize = 25,
    seed: Seed = None,
) -> None:
    """Draw accepted logins at random."""
    query = _build_query(ctx, start, end, zone, user, size=size, seed=seed)
    with open_client(ctx) as client:
        sampled, site_url = client.run(sample_accepted, query), build_url(client, "")
    rows = (
        (
            query.format_time(login.received_at),
            login.user,
            round(login.judged_score or 0),
            site_url + format_attempt_path(login.seq),
        )
        for login in (evidence.login for evidence in sampled)
    )
    print_table(["received", "user", "risk", "link"], rows)
    print_notice(f"Drawn with --seed {query.seed}.")


@app.command("export")
def export_files(
    ctx: typer.Context,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The directory for the three files.")],
    start: Start = None,
    end: End = None,
    zone: Zone = "UTC",
    user: User = None,
    reviewer: Reviewer = None,
    states: States = None,
    causes: Causes = None,
    size: SampleSize = 25,
    seed: Seed = None,
) -> None:
    """Write an HTML report, a CSV and a Parquet file, and print the head that seals them."""
    query = _build_query(ctx, start, end, zone, user, reviewer, states, causes, size, seed)
    if out.resolve().is_relative_to(get_data_directory(ctx).path.resolve()):
        raise ConflictError(
            "Keep exports outside the data directory: erasure does not look into them."
        )
    for name in (REPORT_NAME, CSV_NAME, PARQUET_NAME):
        if (out / name).exists():
            raise ConflictError(f"{out / name} exists already. Name a new directory.")
    out.mkdir(parents=True, exist_ok=True)
    with open_client(ctx) as client, show_progress_bar() as progress:
        export = client.run(export_evidence, query, build_url(client, ""), progress=progress)
    for name, content in export.files.items():
        (out / name).write_bytes(content)
    print_notice(f"Wrote {', '.join(export.files)} in {out}. Keep this head apart from them:")
    print_result(export.head)


@app.command("verify")
def verify_export(
    report: Annotated[Path, typer.Argument(help="The HTML report, or its directory.")],
    tables: Annotated[
        list[Path] | None, typer.Argument(help="Default: the CSV and Parquet files of its name.")
    ] = None,
    head: Annotated[str | None, typer.Option(help="The head that was noted at the export.")] = None,
) -> None:
    """Exit 0 only if all three exported files are there and unchanged. Needs no data directory."""
    report = _find_report(report) if report.is_dir() else report
    contents = {str(path): path.read_bytes() for path in tables or _find_tables(report)}
    seal = verify_seal(report.read_bytes(), contents, head)
    print_result(
        f"These match their seal: {', '.join([str(report), *contents])}.", f"Head: {seal.head}"
    )
    if head is None:
        print_notice(
            "A forger could make a new seal. Give --head, as noted at the export, to rule that out."
        )


def _find_report(directory: Path) -> Path:
    reports = sorted(directory.glob("evidence*.html")) or sorted(directory.glob("*.html"))
    if len(reports) != 1:
        raise InvalidInputError(
            f"{directory} holds {len(reports)} HTML reports. Name the one to verify."
        )
    return reports[0]


def _find_tables(report: Path) -> list[Path]:
    """Return each table beside `report`: under the report's name, or else under its sealed name."""
    tables = []
    for sealed in (report.with_name(CSV_NAME), report.with_name(PARQUET_NAME)):
        renamed = report.with_suffix(sealed.suffix)
        tables.append(renamed if renamed.exists() else sealed)
    return [path for path in tables if path.exists()]


def _build_query(
    ctx: typer.Context,
    start: str | None,
    end: str | None,
    zone: str,
    user: str | None,
    reviewer: str | None = None,
    states: list[str] | None = None,
    causes: list[str] | None = None,
    size: int = 0,
    seed: int | None = None,
) -> EvidenceQuery:
    require_existing_database(ctx)
    time_zone = parse_time_zone(zone)
    until = (
        _parse_datetime(end, time_zone, is_day_included=True) if end else datetime.now(time_zone)
    )
    since = _parse_datetime(start, time_zone) if start else until - timedelta(days=DEFAULT_DAYS)
    seed = secrets.randbelow(1_000_000) if seed is None else seed
    states_and_causes = tuple(states or ()), tuple(causes or ())
    return EvidenceQuery(since, until, zone, user, reviewer, *states_and_causes, size, seed)


def _parse_datetime(text: str, zone: ZoneInfo, *, is_day_included: bool = False) -> datetime:
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        parsed = None
    if parsed is None or not 1970 <= parsed.year < 9000:
        raise InvalidInputError(
            f"{text!r} is not a date. Write it like 2026-03-31, or 2026-03-31T17:00."
        )
    if is_day_included and len(text) <= len("2026-03-31"):
        parsed += timedelta(days=1)
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=zone)
