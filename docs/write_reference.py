"""Writes docs/commands.md and docs/api.md from the code: python -m docs.write_reference"""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import typer.main

from keyatlas.cli.main import app
from keyatlas.core.names import MAX_NAME_LENGTH
from keyatlas.core.settings import DEFAULT_FALSE_MATCH_RATE, Settings
from keyatlas.features.verification.login_queue import MAX_QUEUE_LENGTH
from keyatlas.features.verification.reasons import REASON_DESCRIPTIONS
from keyatlas.features.verification.schemas import MAX_KEY_COUNT, MAX_LABEL_LENGTH, LoginSubmission
from keyatlas.server.api import MAX_BODY_BYTES, create_app
from keyatlas.server.overload import (
    MAX_ATTEMPTS_PER_CREDENTIAL,
    MAX_OTHER_REQUESTS,
    MAX_OTHER_REQUESTS_PER_CREDENTIAL,
)

GENERATED_NOTICE = "<!-- Written by docs/write_reference.py. Edit the code, then run that. -->"
COMMANDS_INTRODUCTION = """\
# Commands

`keyatlas [--home DIR] COMMAND`. All state is in the data directory: `--home`, or `KEYATLAS_HOME`,
or your user data directory. Commands work whether or not a server is running on it. Failure is
a non-zero exit and one message. [Files](files.md) explains the options for ambiguous files."""
API_INTRODUCTION = f"""\
# HTTP API

Every path begins with `/api/v1`, and all but `/health` need `Authorization: Bearer TOKEN`. A
running server describes every field at `/api/docs`, which works offline.
[Integration](integration.md) follows a login from start to end, and [Access](access.md) says what
each role may do.

An error is `{{"detail": "a sentence"}}`.

| Status | Cause |
| --- | --- |
| 401, 403 | No valid token; a role that may not do this |
| 409 | A known `id` with other content, or a step that the present state does not allow |
| 413 | A body over {MAX_BODY_BYTES // 1024} KiB |
| 422 | Impossible timings, more than {MAX_KEY_COUNT} keys, a name over {MAX_NAME_LENGTH} \
characters or a label over {MAX_LABEL_LENGTH} |
| 429 | The token is over the setting `requests_per_second`, or has \
{MAX_ATTEMPTS_PER_CREDENTIAL} attempts or {MAX_OTHER_REQUESTS_PER_CREDENTIAL} other requests in \
progress |
| 503 | {MAX_QUEUE_LENGTH:,} attempts or {MAX_OTHER_REQUESTS} other requests are waiting, or the \
database cannot be written |

429 and 503 carry `Retry-After`. Send an attempt again with the same `id`: it is stored once."""


def format_table(header: list[str], rows: list[list[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = [[" ".join(str(cell).replace("|", "\\|").split()) for cell in line] for line in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def describe_command(command: Any, words: list[str]) -> Iterator[str]:
    if hasattr(command, "commands"):
        for name, subcommand in command.commands.items():
            yield from describe_command(subcommand, [*words, name])
        return
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    usage = " ".join([*words, *(each.metavar or each.name.upper() for each in arguments)])
    yield f"## `{usage}`"
    yield command.help
    rows = [
        [
            f"`{each.metavar or each.name.upper() if each in arguments else format_option(each)}`",
            each.help or "",
            "required" if each.required else format_default(each),
        ]
        for each in command.params
        if each.help or each not in arguments
    ]
    if rows:
        yield format_table(["Option", "Meaning", "Default"], rows)


def format_option(parameter: Any) -> str:
    choices = getattr(parameter.type_descriptor.annotation, "__args__", ())
    choice_list = "|".join(each for each in choices if isinstance(each, str))
    return f"{', '.join([*parameter.opts, *parameter.secondary_opts])} {choice_list}".strip()


def format_default(parameter: Any) -> str:
    if isinstance(parameter.show_default, str):
        return parameter.show_default
    return "" if parameter.default is None or parameter.default is False else str(parameter.default)


def render_commands_page() -> Iterator[str]:
    yield COMMANDS_INTRODUCTION
    yield from describe_command(typer.main.get_command(app), [])
    yield "## Settings\n\n`keyatlas settings NAME=VALUE` and the Settings page change them."
    rows = [
        [
            "`false_match_rate`",
            "The target FMR: the fraction of impostor attempts to accept",
            DEFAULT_FALSE_MATCH_RATE,
        ]
    ]
    rows += [
        [f"`{n}`", each.description, each.default] for n, each in Settings.model_fields.items()
    ]
    yield format_table(["Setting", "Meaning", "Default"], rows)


def render_api_page() -> Iterator[str]:
    yield API_INTRODUCTION
    yield "## An attempt\n\n`POST /attempts` takes these fields. `id` and `user` are required."
    fields = LoginSubmission.model_json_schema()["properties"]
    yield format_table(
        ["Field", "Meaning"], [[f"`{n}`", get_description(each)] for n, each in fields.items()]
    )
    yield "The `verdict` is `accepted`, `uncertain`, `flagged` or `unscored`, with `reasons`:"
    yield format_table(
        ["Reason", "Meaning"], [[f"`{name}`", text] for name, text in REASON_DESCRIPTIONS.items()]
    )
    routes = [
        (route["tags"][0], f"`{method.upper()} {path.removeprefix('/api/v1')}`", route)
        for path, methods in create_app().openapi()["paths"].items()
        for method, route in methods.items()
    ]
    for tag, group in groupby(routes, key=lambda each: each[0]):
        yield f"## {tag.capitalize()}"
        rows = [
            [request, route.get("description", route["summary"])] for _, request, route in group
        ]
        yield format_table(["Request", "Answer"], rows)


def get_description(field: dict[str, Any]) -> str:
    return str(field.get("description") or field["anyOf"][0]["description"])


def build_reference() -> dict[Path, str]:
    """Return the Markdown text of each reference page, by path."""
    pages = {"commands.md": render_commands_page(), "api.md": render_api_page()}
    docs_directory = Path(__file__).parent
    return {
        docs_directory / name: "\n\n".join([GENERATED_NOTICE, *parts]) + "\n"
        for name, parts in pages.items()
    }


if __name__ == "__main__":
    for file, text in build_reference().items():
        file.write_text(text, encoding="utf-8")
