"""The `keyatlas user` commands for data subject rights: export, legal hold and erasure."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from keyatlas.core.errors import ConflictError, KeyatlasError, NotFoundError
from keyatlas.core.terminal import open_client, print_notice, print_result, show_progress_bar
lazy from keyatlas.core.client import Client
lazy from keyatlas.features.privacy.mentions import Mention, list_redactable_ids
lazy from keyatlas.features.privacy.service.erasure import (
    erase_user,
    finish_erasures,
    preview_erasure,
    set_legal_hold,
)
lazy from keyatlas.features.privacy.service.personal_data import export_personal_data
lazy from keyatlas.features.privacy.service.receipts import list_erasure_receipts

app = typer.Typer()


@app.command("export")
def export_user_data(
    ctx: typer.Context, name: str, out: Annotated[Path, typer.Option(help="A new zip file.")]
) -> None:
    """Write a copy of all that is stored about a person."""
    if out.exists():
        raise ConflictError(f"{out} exists already. Name a new file.")
    with open_client(ctx) as client:
        out.write_bytes(client.run(export_personal_data, name))
    print_result(f"Wrote {out}.")


@app.command("hold")
def change_legal_hold(
    ctx: typer.Context,
    name: str,
    lift: Annotated[bool, typer.Option("--lift", help="End the hold.")] = False,
) -> None:
    """Place a legal hold: the person cannot be erased, and their logins do not expire."""
    with open_client(ctx) as client:
        client.run(set_legal_hold, name, held=not lift)
    print_result(f"{name} is {'no longer ' if lift else ''}on legal hold.")


@app.command("erase")
def run_erasure(
    ctx: typer.Context,
    name: str,
    yes: Annotated[bool, typer.Option("--yes", help="Erase without asking.")] = False,
    redact: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ID",
            help="Also redact this mention from the preview. Repeat it for several, or give `all`.",
        ),
    ] = None,
) -> None:
    """Erase a person, and replace the models trained on them. Shows first what will go."""
    with open_client(ctx) as client:
        try:
            mention_ids = _confirm_erasure(client, name, redact or [], yes=yes)
            user_id = client.run(erase_user, name, redact=mention_ids)
        except NotFoundError:
            receipts = client.run(list_erasure_receipts)
            if not (unfinished_ids := [each.user_id for each in receipts if not each.finished_at]):
                raise
            # The name is deleted first, so a mistyped `name` is indistinguishable from a retry.
            print_notice("Finishing an earlier erasure, which was interrupted or is under way.")
            print_notice(*_finish_and_format_receipts(client, unfinished_ids))
            raise NotFoundError(
                f"No user is named {name!r}. The earlier erasure above is now finished. If it was "
                "theirs, nothing is left to do. If not, check the name."
            ) from None
        print_result(*_finish_and_format_receipts(client, [user_id]))


def _finish_and_format_receipts(client: Client, user_ids: list[str]) -> list[str]:
    """Finish all erasures, and return the receipt lines of `user_ids`."""
    with show_progress_bar() as progress:
        client.run(finish_erasures, progress=progress)
    receipts = [each for each in client.run(list_erasure_receipts) if each.user_id in user_ids]
    return [line for receipt in receipts for line in receipt.format_lines()]


def _confirm_erasure(client: Client, name: str, mention_ids: list[str], *, yes: bool) -> list[str]:
    """Show the preview, ask for confirmation, and return the ids of the mentions to redact."""
    preview = client.run(preview_erasure, name)
    if preview.legal_hold:
        return []
    if "all" in mention_ids:
        named_ids = [each for each in mention_ids if each != "all"]
        mention_ids = [*named_ids, *list_redactable_ids(preview.mentions)]
    print_notice(
        f"Erasing {preview.name} deletes, for good:",
        *(f"- {line}" for line in preview.describe_deletions()),
    )
    _show_mentions(preview.mentions, mention_ids)
    if not (yes or (sys.stdin.isatty() and typer.confirm("Erase?", err=True))):
        raise KeyatlasError("Nothing was erased. Add --yes to go ahead.")
    return mention_ids


def _show_mentions(mentions: Sequence[Mention], selected_ids: Sequence[str]) -> None:
    if mentions:
        print_notice("Possible mentions in other records. Each is kept unless you add --redact ID:")
    for mention in mentions:
        action = "Will be redacted." if mention.id in selected_ids else "Kept."
        outcome = f"Kept. {mention.protection}" if mention.protection else action
        about = f", about {mention.about}" if mention.about else ""
        print_notice(f"  {mention.id}  {mention.location}{about}: {mention.text!r}. {outcome}")
