"""The `keyatlas feed` commands."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from keyatlas.core.errors import InvalidInputError
from keyatlas.core.terminal import (
    JsonOption,
    open_client,
    print_json,
    print_notice,
    print_result,
    print_table,
    read_secret,
)
lazy from keyatlas.core.client import Client
lazy from keyatlas.core.file_identity import get_file_identity, get_server_file_identity
lazy from keyatlas.features.feeds.ocsf import serialise_json
lazy from keyatlas.features.feeds.positions import Topic
lazy from keyatlas.features.feeds.service.feeds import (
    MAX_PAGE_SIZE,
    add_feed,
    list_feeds,
    pause_feed,
    read_events,
    remove_feed,
    replace_feed_secret,
    resume_feed,
    send_test_event,
    update_feed,
)
lazy from keyatlas.features.feeds.sinks.base import SinkKind

app = typer.Typer(help="Send alerts to a SIEM, Slack, Teams or e-mail.", no_args_is_help=True)

FeedId = Annotated[str, typer.Argument(metavar="ID", help="From the list.")]
Label = Annotated[str | None, typer.Option(metavar="TEXT", help="A name to show in lists.")]
CaFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="PEM certificates to trust in place of the public roots."),
]
MinSeverity = Annotated[
    Literal["informational", "low", "medium", "high"] | None,
    typer.Option(help="Skip events below this."),
]
TOPIC_HELP = "logins, alerts, heads or changes. Repeat it for several."


def _read_ca_file(path: Path | None) -> str | None:
    if path is None:
        return None
    if ca_pem := path.expanduser().read_text(encoding="utf-8-sig", errors="replace"):
        return ca_pem
    raise InvalidInputError(f"The CA file {path} is empty.")


@app.command("add")
def run_add(
    ctx: typer.Context,
    address: Annotated[str, typer.Argument(help="A URL, or a file ending in .jsonl.")],
    topic: Annotated[
        list[str] | None,
        typer.Option(help=TOPIC_HELP, show_default="all but logins; for a file, all"),
    ] = None,
    from_start: Annotated[
        bool, typer.Option("--from-start", help="Also send all that is stored.")
    ] = False,
    use_proxy: Annotated[
        bool, typer.Option("--use-proxy", help="Obey the server's HTTPS_PROXY.")
    ] = False,
    label: Label = None,
    ca_file: CaFile = None,
    url_kind: Annotated[
        Literal["webhook", "splunk", "notification"],
        typer.Option("--kind", help="notification is Slack, Teams or e-mail."),
    ] = "webhook",
    min_severity: MinSeverity = None,
    header: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A secret header, whose value is read from the input."),
    ] = None,
) -> None:
    """Add a destination. A webhook's signing secret is printed, alone, this once."""
    kind = SinkKind(url_kind)
    token = read_secret("HEC token") if kind == SinkKind.SPLUNK else None
    headers = {name: read_secret(name) for name in header or ()}
    if kind == SinkKind.WEBHOOK and "://" not in address:
        kind, address = SinkKind.FILE, str(Path(address).expanduser().absolute())
    with open_client(ctx) as client:
        if kind == SinkKind.FILE:
            _check_shared_directory(client, str(Path(address).parent))
        added = client.run(
            add_feed,
            kind,
            address,
            topic or None,
            from_start=from_start,
            use_proxy=use_proxy,
            label=label,
            ca_pem=_read_ca_file(ca_file),
            min_severity=min_severity,
            headers=headers,
            token=token,
        )
    print_notice(
        f"Feed {added.id} is sent to while the server runs. Try `keyatlas feed test {added.id}`."
    )
    if added.secret:
        print_notice("Give the receiver this secret. It cannot be shown again.")
        print_result(added.secret)


def _check_shared_directory(client: Client, directory: str) -> None:
    """Refuse a directory that this process and the server, which writes feeds, do not share."""
    if client.run(get_server_file_identity, directory) != get_file_identity(directory):
        raise InvalidInputError(
            f"The server does not see the same {directory} as this command, as under systemd's "
            "PrivateTmp or ProtectHome. Name a shared directory, such as /var/log/keyatlas."
        )


@app.command("edit")
def run_edit(
    ctx: typer.Context,
    feed_id: FeedId,
    label: Label = None,
    ca_file: CaFile = None,
    public_roots: Annotated[
        bool, typer.Option("--public-roots", help="Remove the feed's own CA certificates.")
    ] = False,
    min_severity: MinSeverity = None,
) -> None:
    """Change a destination's label, severity filter or CA certificates. Its backlog is kept."""
    if ca_file and public_roots:
        raise InvalidInputError("Give --ca-file or --public-roots, not both.")
    if label is None and not (ca_file or public_roots or min_severity):
        raise InvalidInputError("Give --label, --min-severity, --ca-file or --public-roots.")
    ca_pem = "" if public_roots else _read_ca_file(ca_file)
    with open_client(ctx) as client:
        client.run(update_feed, feed_id, label=label, ca_pem=ca_pem, min_severity=min_severity)
    print_result(f"Feed {feed_id} is updated.")


@app.command("list")
def run_list(ctx: typer.Context, as_json: JsonOption = False) -> None:
    """List the destinations, each with its backlog and last error."""
    with open_client(ctx) as client:
        feeds = client.run(list_feeds)
    if as_json:
        print_json(feeds)
        return
    if not feeds:
        print_notice(
            "There are no feeds, so nothing is sent anywhere. `keyatlas feed add` makes one."
        )
        return
    print_table(
        ["Id", "To", "Topics", "State", "Backlog", "Delivered", "Last error", "At", "Label"],
        [
            (
                *(feed.id, feed.to, ", ".join(feed.topics), f"{feed.state} {feed.paused or ''}"),
                *(feed.backlog, feed.delivered, feed.last_error, feed.failed_at, feed.label),
            )
            for feed in feeds
        ],
    )


@app.command("test")
def run_test(ctx: typer.Context, feed_id: FeedId) -> None:
    """Send a test event. Exits 0 only if it is delivered."""
    with open_client(ctx) as client:
        client.run(send_test_event, feed_id)
    print_result("The test event was delivered.")


@app.command("pause")
def run_pause(ctx: typer.Context, feed_id: FeedId) -> None:
    """Send nothing until it is resumed. Its events wait."""
    with open_client(ctx) as client:
        client.run(pause_feed, feed_id)
    print_result(f"Feed {feed_id} is paused.")


@app.command("resume")
def run_resume(
    ctx: typer.Context,
    feed_id: FeedId,
    skip_backlog: Annotated[
        bool, typer.Option("--skip-backlog", help="Never send the events that are waiting.")
    ] = False,
) -> None:
    """Go on after a pause or a restore, or try a failing feed again now."""
    with open_client(ctx) as client:
        client.run(resume_feed, feed_id, skip_backlog=skip_backlog)
    print_result(f"Feed {feed_id} is resumed.")


@app.command("new-secret")
def run_new_secret(ctx: typer.Context, feed_id: FeedId) -> None:
    """Replace a webhook's signing secret, and print the new one."""
    with open_client(ctx) as client:
        print_result(client.run(replace_feed_secret, feed_id))


@app.command("remove")
def run_remove(ctx: typer.Context, feed_id: FeedId) -> None:
    """Stop sending there for good. A file stays where it is."""
    with open_client(ctx) as client:
        client.run(remove_feed, feed_id)
    print_result(f"Feed {feed_id} is removed.")


@app.command("events")
def run_events(
    ctx: typer.Context,
    cursor: Annotated[str, typer.Option(help="start, now, or the last run's.")] = "start",
    topic: Annotated[list[str] | None, typer.Option(help=TOPIC_HELP, show_default="all")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Stop after this many.")] = None,
) -> None:
    """Print OCSF events as JSON Lines. The next cursor goes to standard error."""
    remaining_count, has_more = limit or 2**63, True
    with open_client(ctx) as client:
        while has_more and remaining_count:
            page = client.run(
                read_events, cursor, topic or tuple(Topic), min(remaining_count, MAX_PAGE_SIZE)
            )
            if page.items:
                print_result(*map(serialise_json, page.items))
            cursor, has_more, remaining_count = (
                page.next,
                page.more,
                remaining_count - len(page.items),
            )
    print_notice(f"Next cursor: {cursor}")
