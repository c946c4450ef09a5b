"""Terminal output for all commands."""

import sys


def print_result(*lines: object) -> None:
    """Print `lines` to standard output, with control characters escaped."""
    print(*map(escape_control_characters, lines), sep="\n", flush=True)


def print_notice(*lines: object) -> None:
    """Print `lines` to standard error, with control characters escaped."""
    for line in lines:
        print(escape_control_characters(line), file=sys.stderr, flush=True)


def escape_control_characters(text: object) -> str:
    """Prevent text from a file or a user from sending escape sequences to the terminal."""
    return "".join(
        character if character.isprintable() or character == "\n" else ascii(character)[1:-1]
        for character in str(text)
    )
