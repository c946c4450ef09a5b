"""The `keyatlas evaluate` command."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from keyatlas.core.errors import InvalidInputError
from keyatlas.core.terminal import open_client, print_result, print_table, show_progress_bar
from keyatlas.features.verification.commands.file_options import (
    DecimalOption,
    EncodingOption,
    UnitOption,
    UserColumnOption,
    read_and_report_attempts,
)
lazy from capture.files.table import AttemptTable
lazy from keyatlas.features.training.report.summary import summarise_result
lazy from keyatlas.features.training.report.writer import resolve_json_path, write_report
lazy from keyatlas.features.training.service.assessment import assess_deployment
lazy from model.enrolment import Enrolment
lazy from model.evaluation import run
lazy from model.evaluation.errors import InsufficientDataError
lazy from model.evaluation.options import EvaluationOptions
lazy from model.evaluation.paper import make_closed_set_split, reproduce_paper
lazy from model.evaluation.results import Evaluation

app = typer.Typer()
_PANEL = "With a file"


@app.command("evaluate")
def evaluate(
    ctx: typer.Context,
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Timings. Without one: this home's own people."),
    ] = None,
    out: Annotated[Path, typer.Option(help="The HTML report. The JSON goes beside it.")] = Path(
        "keyatlas-report.html"
    ),
    seed: Annotated[
        int, typer.Option(min=0, max=2**31, help="Groups the strangers.", rich_help_panel=_PANEL)
    ] = 0,
    folds: Annotated[
        int, typer.Option(min=1, max=5, help="Run only the first few.", rich_help_panel=_PANEL)
    ] = 5,
    false_match_rate: Annotated[
        float, typer.Option(min=0.001, max=0.1, help="The rate to ask for.", rich_help_panel=_PANEL)
    ] = 0.01,
    effort: Annotated[
        float, typer.Option(min=0.01, max=10, help="Scales the training.", rich_help_panel=_PANEL)
    ] = 1.0,
    baselines: Annotated[
        bool, typer.Option(help="Run other detectors on the same trials.", rich_help_panel=_PANEL)
    ] = True,
    encodings: Annotated[
        bool, typer.Option(help="Compare GADF with three other images.", rich_help_panel=_PANEL)
    ] = False,
    paper: Annotated[
        bool,
        typer.Option(
            help="Also repeat the projections of Kurasova et al. (2024).", rich_help_panel=_PANEL
        ),
    ] = False,
    simulated: Annotated[
        bool, typer.Option(help="Mark the report: no people typed this.", rich_help_panel=_PANEL)
    ] = False,
    unit: UnitOption = None,
    decimal: DecimalOption = None,
    encoding: EncodingOption = None,
    user_column: UserColumnOption = None,
) -> None:
    """Measure accuracy on a file, or on this home's held-out attempts, and write a report."""
    if paper and not files:
        raise InvalidInputError(
            "--paper needs a file of timings, as in `keyatlas evaluate FILE --paper`."
        )
    if not out.parent.is_dir():
        raise InvalidInputError(
            f"--out: there is no directory {out.parent} to write the report in."
        )
    try:
        json_path = resolve_json_path(out)
    except ValueError as error:
        raise InvalidInputError(str(error)) from error
    if files:
        options = EvaluationOptions(
            seed=seed,
            folds=folds,
            false_match_rate=false_match_rate,
            effort=effort,
            baselines=baselines,
            compare_encodings=encodings,
        )
        table = read_and_report_attempts(files, unit, decimal, encoding, user_column)
        result = _evaluate_table(table, options, paper=paper)
        write_report(
            result, out, source=", ".join(file.name for file in files), simulated=simulated
        )
        summary = summarise_result(result)
    else:
        with open_client(ctx) as client, show_progress_bar() as progress:
            report = client.run(assess_deployment, progress=progress)
        write_report(
            report.assessment,
            out,
            source=report.source,
            simulated=report.simulated,
            names=report.names,
            logins_per_week=report.logins_per_week,
        )
        summary = summarise_result(report.assessment, report.names)
        if report.simulated:
            print_result(
                "This deployment's typing is simulated, so these are not accuracy figures."
            )
    print_table(["Figure", "Value"], summary)
    print_result(f"Wrote {out} and {json_path}.")


def _evaluate_table(table: AttemptTable, options: EvaluationOptions, *, paper: bool) -> Evaluation:
    rows = table.usable_in_typed_order
    data = Enrolment(table.keys_ms[rows], table.user[rows].astype(str), table.sitting[rows])
    try:
        closed_set_split = make_closed_set_split(data) if paper else None
        with show_progress_bar() as progress:
            result = run.evaluate(data, options, progress)
    except InsufficientDataError as error:
        raise InvalidInputError(str(error)) from error
    if closed_set_split is None:
        return result
    with show_progress_bar() as progress:
        return replace(result, paper=reproduce_paper(closed_set_split, options, progress))
