"""The `user sync`, `user mail` and `smtp` commands."""

from pathlib import Path
from typing import Annotated

import typer

from keyatlas.core.errors import InvalidInputError, KeyatlasError
from keyatlas.core.terminal import (
    JsonOption,
    YesOption,
    confirm_action,
    open_client,
    print_json,
    print_notice,
    print_result,
    read_secret,
)
from keyatlas.features.verification.commands.file_options import EncodingOption, UserColumnOption
lazy from capture.files.directory_export import read_directory_export
lazy from capture.files.errors import UnreadableFileError
lazy from keyatlas.core.names import format_name_list
lazy from keyatlas.features.directory.service.mail import mail_invitations, set_smtp
lazy from keyatlas.features.directory.service.sync import SyncSummary, preview_sync, sync_users
lazy from keyatlas.features.directory.smtp import SmtpConfig

MAX_EXPORT_BYTES = 50_000_000

app = typer.Typer()
smtp_app = typer.Typer(help="Send invitations and reminders by e-mail.", no_args_is_help=True)


@app.command("sync")
def run_sync(
    ctx: typer.Context,
    file: Annotated[Path, typer.Argument(help="A directory export that lists everyone.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the changes.")] = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
    encoding: EncodingOption = None,
    user_column: UserColumnOption = None,
) -> None:
    """Make the users match a directory export. Anyone missing or disabled in it is a leaver."""
    if file.stat().st_size > MAX_EXPORT_BYTES:
        raise InvalidInputError(f"{file} is past the limit of {MAX_EXPORT_BYTES / 1e6:g} MB.")
    try:
        rows, notes = read_directory_export(file.name, file.read_bytes(), encoding, user_column)
    except UnreadableFileError as error:
        raise InvalidInputError(str(error)) from error
    print_notice(*notes)
    with open_client(ctx) as client:
        summary = client.run(preview_sync, rows)
        if not dry_run:
            if summary.needs_confirmation:
                confirm_action(
                    f"{len(summary.left):,} of {summary.active_count:,} users would be suspended, "
                    f"and later erased: {format_name_list(summary.left)}.",
                    yes=yes,
                )
            summary = client.run(sync_users, rows, max_leaver_count=len(summary.left))
    if as_json:
        print_json(summary)
    else:
        _print_summary(summary)
    if dry_run:
        print_notice("This was a dry run. Nothing changed.")


@app.command("mail")
def run_mail(
    ctx: typer.Context, names: Annotated[list[str], typer.Argument(metavar="NAME...")]
) -> None:
    """E-mail each user a new invitation link, which replaces their earlier one."""
    with open_client(ctx) as client:
        report = client.run(mail_invitations, names)
    print_result(f"Invitations sent: {len(report.sent):,}.")
    if report.refused:
        raise KeyatlasError(
            f"The server refused the address of {format_name_list(report.refused)}."
        )


@smtp_app.command("set")
def run_set_smtp(
    ctx: typer.Context,
    host: Annotated[str, typer.Argument(help="The SMTP server.")],
    sender: Annotated[str, typer.Option(help="The From address.")],
    port: Annotated[int, typer.Option(min=1, max=65_535, help="465 uses implicit TLS.")] = 587,
    user: Annotated[str, typer.Option(help="Its password is read from standard input.")] = "",
    invite_joiners: Annotated[
        bool, typer.Option("--invite-joiners", help="Invite the directory's new users unasked.")
    ] = False,
) -> None:
    """Set the server that sends invitations and reminders. It must offer TLS."""
    config = SmtpConfig(
        host=host,
        port=port,
        sender=sender,
        user=user,
        password=read_secret("SMTP password") if user else "",
        invites_joiners=invite_joiners,
    )
    with open_client(ctx) as client:
        client.run(set_smtp, config)
    print_result(f"Mail is sent through {host}:{port}.")


@smtp_app.command("remove")
def run_remove_smtp(ctx: typer.Context) -> None:
    """Stop sending invitations and reminders."""
    with open_client(ctx) as client:
        client.run(set_smtp, None)
    print_result("No invitations or reminders are sent.")


def _print_summary(summary: SyncSummary) -> None:
    changes = {
        "Joiners": summary.joined,
        "Renamed": [f"{old} -> {new}" for old, new in summary.renamed.items()],
        "Leavers": summary.left,
        "Returned": summary.returned,
    }
    for label, names in changes.items():
        print_result(f"{label}: {len(names):,}", *(f"  {name}" for name in names))
