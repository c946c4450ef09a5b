"""The `keyatlas user` commands that invite users and manage their enrolment."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, TextIO

import typer

from keyatlas.core.errors import InvalidInputError, KeyatlasError
from keyatlas.core.spreadsheet import strip_byte_order_mark
from keyatlas.core.terminal import (
    JsonOption,
    YesOption,
    build_url,
    confirm_action,
    open_client,
    print_json,
    print_notice,
    print_result,
    print_table,
)
from keyatlas.features.verification.commands.file_options import EncodingOption, UserColumnOption
lazy from keyatlas.core.names import format_name_list
lazy from keyatlas.features.enrolment.invitee_list import Invitee, format_links_csv, read_invitees
lazy from keyatlas.features.enrolment.service import invitations
lazy from keyatlas.features.enrolment.service.invitations import (
    add_alias,
    reissue_link,
    remove_alias,
    revoke_link,
)
lazy from keyatlas.features.enrolment.service.roster import Person, list_people, read_person
lazy from keyatlas.features.enrolment.service.users import (
    DEFAULT_TOP_UP_COUNT,
    allow_top_up,
    confirm_user,
    discard_sitting,
    reset_enrolment,
    suspend_user,
)
lazy from keyatlas.features.verification.service.connection_check import check_connection

app = typer.Typer()


@app.command("invite")
def invite(
    ctx: typer.Context,
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...")] = None,
    csv: Annotated[
        Path | None, typer.Option(help="A file with a `user` column, and any `alias` columns.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="LINKS.csv", help="Write the links to this file, which must be new."),
    ] = None,
    new_links: Annotated[
        bool, typer.Option("--new-links", help="Replace the links of those who have one.")
    ] = False,
    preview: Annotated[
        bool, typer.Option("--preview", help="Show who would be invited, and invite nobody.")
    ] = False,
    encoding: EncodingOption = None,
    user_column: UserColumnOption = None,
) -> None:
    """Invite people. Without --out, prints one person's link alone, and several people's as CSV."""
    invitees = [Invitee(name) for name in names or []]
    is_single_name = len(invitees) == 1 and not csv
    if csv:
        invitee_list = read_invitees(csv.name, csv.read_bytes(), encoding, user_column)
        print_notice(*invitee_list.notes)
        invitees += invitee_list.invitees
    if preview:
        print_table(
            ["User", "Aliases"], [(entry.name, ", ".join(entry.aliases)) for entry in invitees]
        )
        return
    # The file is created first, because links that cannot be written cannot be shown again.
    with _create_links_file(out) if out else nullcontext() as file, open_client(ctx) as client:
        base_url = build_url(client, "")
        issued = client.run(invitations.invite_users, invitees, new_links=new_links)
        unchanged_names = [entry.name for entry in issued if not entry.path]
        link_count = len(issued) - len(unchanged_names)
        if file and link_count:
            file.write(format_links_csv(issued, base_url))
            file.flush()
    if unchanged_names:
        message = (
            f"Invited before: {format_name_list(unchanged_names)}. "
            "--new-links replaces their links."
        )
        if is_single_name:
            raise KeyatlasError(message)
        print_notice(message)
    if out:
        print_result(f"Links written to {out}: {link_count:,}." if link_count else "No new links.")
    else:
        links = (
            f"{base_url}{issued[0].path}" if is_single_name else format_links_csv(issued, base_url)
        )
        print_result(strip_byte_order_mark(links).rstrip("\n"))
    if link_count:
        print_notice("Send each link to its owner alone. It cannot be shown again.")


@contextmanager
def _create_links_file(path: Path) -> Iterator[TextIO]:
    """Create `path`, which must not exist, and remove it again if nothing is written to it."""
    try:
        file = path.open("x", encoding="utf-8", newline="")
    except FileExistsError:
        raise InvalidInputError(
            f"--out {path} exists, and may hold the only copy of earlier links. Nobody was "
            "invited. Name a new file."
        ) from None
    try:
        with file:
            yield file
    finally:
        if not path.stat().st_size:
            path.unlink()


@app.command("link")
def replace_link(
    ctx: typer.Context,
    name: str,
    revoke: Annotated[bool, typer.Option("--revoke", help="End the link, and make none.")] = False,
) -> None:
    """Print a new invitation link. The old one stops working, and progress stays."""
    with open_client(ctx) as client:
        if revoke:
            client.run(revoke_link, name)
            print_result(f"{name} has no link now.")
        else:
            print_result(build_url(client, client.run(reissue_link, name).path or ""))


@app.command("list")
def list_users(ctx: typer.Context, as_json: JsonOption = False) -> None:
    """Show everyone's progress and profile quality."""
    with open_client(ctx) as client:
        users = client.run(list_people)
    (print_json if as_json else _print_users)(users)


@app.command("show")
def show_user(ctx: typer.Context, name: str) -> None:
    """Show one person, and when and where they enrolled."""
    with open_client(ctx) as client:
        person = client.run(read_person, name)
    _print_users([person])
    print_result("", f"{person.trust.sentence} Logins learned: {person.learned_logins:,}.", "")
    print_table(
        ["Sitting", "Started", "Repetitions", "Recorder", "Device"],
        [
            (
                sitting.number,
                sitting.started_at,
                sitting.repetitions,
                ", ".join(sitting.recorders),
                ", ".join(sitting.devices),
            )
            for sitting in person.sittings
        ],
    )


@app.command("alias")
def set_alias(
    ctx: typer.Context,
    name: str,
    alias: str,
    remove: Annotated[bool, typer.Option("--remove", help="Take the alias away.")] = False,
) -> None:
    """Let logins as ALIAS count as NAME's."""
    with open_client(ctx) as client:
        client.run(remove_alias if remove else add_alias, name, alias)
    print_result(f"{alias} {'no longer ' if remove else ''}stands for {name}.")


@app.command("confirm")
def confirm(
    ctx: typer.Context,
    name: str,
    undo: Annotated[bool, typer.Option("--undo", help="Take the confirmation back.")] = False,
) -> None:
    """Vouch that it was this person who enrolled."""
    with open_client(ctx) as client:
        client.run(confirm_user, name, confirmed=not undo)
    print_result(f"The enrolment of {name} is {'not ' if undo else ''}confirmed.")


@app.command("top-up")
def grant_top_up(
    ctx: typer.Context,
    name: str,
    count: Annotated[int | None, typer.Option(help="Repetitions.", show_default="30")] = None,
) -> None:
    """Allow a few more repetitions, as on another keyboard."""
    count = DEFAULT_TOP_UP_COUNT if count is None else count
    with open_client(ctx) as client:
        client.run(allow_top_up, name, count)
    print_result(
        f"{name} can type {count} repetitions on another keyboard, with their invitation link."
    )


@app.command("suspend")
def suspend(ctx: typer.Context, name: str) -> None:
    """Stop scoring a person's logins, and keep their profile."""
    with open_client(ctx) as client:
        client.run(suspend_user, name)
    print_result(f"{name} is suspended: their logins are unscored.")


@app.command("resume")
def resume(ctx: typer.Context, name: str) -> None:
    """End a suspension."""
    with open_client(ctx) as client:
        client.run(suspend_user, name, suspended=False)
    print_result(f"{name} is no longer suspended.")


@app.command("reset")
def reset(
    ctx: typer.Context,
    name: str,
    sitting: Annotated[int | None, typer.Option(help="Discard only this sitting.")] = None,
    yes: YesOption = False,
) -> None:
    """Empty a person's profile, and print the new link with which they enrol again."""
    scope = "the whole profile" if sitting is None else f"sitting {sitting}"
    confirm_action(f"This discards {scope} of {name!r}.", yes=yes)
    with open_client(ctx) as client:
        if sitting is None:
            print_result(build_url(client, client.run(reset_enrolment, name).path or ""))
        else:
            print_result(f"Discarded {client.run(discard_sitting, name, sitting)} repetitions.")


@app.command("check")
def show_connection_check(ctx: typer.Context) -> None:
    """The connection check: why recent logins were not scored."""
    with open_client(ctx) as client:
        result = client.run(check_connection)
    print_result(result.headline)
    if result.causes:
        causes = [
            (cause.count, cause.reason, cause.sentence, cause.remedy) for cause in result.causes
        ]
        print_table(["Logins", "Cause", "Meaning", "What to do"], causes)
        print_result("")
        print_table(
            ["Received", "User", "Cause", "Application", "Device"],
            [
                (login.received_at, login.user, login.reasons[0], login.application, login.device)
                for login in result.unscored
            ],
        )


def _print_users(people: list[Person]) -> None:
    print_table(
        ["User", "State", "Repetitions", "Profile", "Last typed", "Notes", "Aliases"],
        [
            (
                person.name,
                person.stage,
                f"{person.done}/{person.target}",
                person.trust.level,
                person.last_enrolled_at,
                ", ".join(person.notes),
                ", ".join(person.aliases),
            )
            for person in people
        ],
    )
