"""The `keyatlas-agent` command. It uses argparse, as Typer's dependencies would double its size."""

import argparse
import io
import sys
from functools import partial
from pathlib import Path

from ..data_path import HOME_VARIABLE, get_default_data_path
from .commands import run_command, run_enrolment, run_login


def main() -> None:
    """Run the command in `sys.argv`, and exit with its code."""
    # The environment may select a code page that cannot encode every name.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    options = _build_parser().parse_args()
    path = (options.home or get_default_data_path()).expanduser().absolute()
    sys.exit(run_command(options.command, path, options.server, options.user, options.count))


def _build_parser() -> argparse.ArgumentParser:
    home_help = f"the data directory (default: ${HOME_VARIABLE}, or your user data directory)"
    parser = argparse.ArgumentParser("keyatlas-agent", description="Time the fixed password.")
    parser.add_argument("--home", type=Path, metavar="DIR", help=home_help)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    enrol = subparsers.add_parser(
        "enrol", help="enrol, with your invitation link in KEYATLAS_TOKEN"
    )
    login = subparsers.add_parser(
        "login", help="exit with 0 if accepted, 3 if flagged, 4 with no verdict"
    )
    for subparser, command, min_count, count_help in (
        (enrol, run_enrolment, 1, "repetitions to type (default: one sitting)"),
        (login, run_login, 0, "attempts to take, with no retries; 0 continues until stopped"),
    ):
        subparser.set_defaults(command=command)
        subparser.add_argument(
            "--server", required=True, metavar="URL", help="the server's address"
        )
        subparser.add_argument("--user", required=True, metavar="NAME", help="who is typing")
        subparser.add_argument(
            "--count", type=partial(_parse_count, min_count), metavar="N", help=count_help
        )
        subparser.add_argument(
            "--home", type=Path, default=argparse.SUPPRESS, metavar="DIR", help=home_help
        )
    return parser


def _parse_count(min_count: int, text: str) -> int:
    if not text.isdecimal() or int(text) < min_count:
        raise argparse.ArgumentTypeError(f"expected an integer >= {min_count}, got {text!r}")
    return int(text)
