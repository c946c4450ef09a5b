"""The `keyatlas score` command."""

from pathlib import Path
from typing import Annotated

import typer

from keyatlas.core.errors import InvalidInputError
from keyatlas.core.terminal import open_client, print_notice, print_result
from keyatlas.features.verification.commands.file_options import (
    DecimalOption,
    EncodingOption,
    FilesArgument,
    UnitOption,
    UserColumnOption,
    UserOption,
    read_and_report_attempts,
)
lazy from keyatlas.features.configuration.service.settings import read_configuration
lazy from keyatlas.features.verification.password_check import require_same_password
lazy from keyatlas.features.verification.service.file_scoring import (
    load_scoring_snapshot,
    score_table,
)

app = typer.Typer()


@app.command("score")
def score(
    ctx: typer.Context,
    files: FilesArgument,
    out: Annotated[Path, typer.Option(metavar="OUT.csv", help="Gets user,score,verdict,x,y.")],
    adapt: Annotated[
        bool, typer.Option("--adapt", help="Let profiles follow the rows in order, in memory.")
    ] = False,
    unit: UnitOption = None,
    decimal: DecimalOption = None,
    encoding: EncodingOption = None,
    user_column: UserColumnOption = None,
    user: UserOption = None,
) -> None:
    """Score each row against the user that it names. Stores nothing."""
    if out.exists() and any(file.exists() and out.samefile(file) for file in files):
        raise InvalidInputError(
            "--out names the file being scored. Name another, so that it is not lost."
        )
    table = read_and_report_attempts(
        files, unit, decimal, encoding, user_column, user, has_user_option=True
    )
    with open_client(ctx) as client:
        snapshot = client.run(load_scoring_snapshot, list(dict.fromkeys(table.user)))
        if password := client.run(read_configuration).password:
            require_same_password(table, password)
    result = score_table(snapshot, table, adapt=adapt)
    out.write_text(result.csv, encoding="utf-8")
    if result.unscored_names:
        print_notice(f"Unscored, as not enrolled or not monitored: {result.unscored_names}.")
    print_result(
        f"Wrote {out}: "
        + ", ".join(f"{count:,} {verdict}" for verdict, count in result.verdict_counts.items())
    )
