"""Flattens the HTTP API and the command line into sets of statements that clients rely on."""

import typer.main

# Prose and Python class names, which no request or response contains.
IGNORED_KEYS = {"description", "summary", "title", "examples", "tags"}


def list_http_statements(openapi):
    """Return one `path/to/keyword = value` string for each leaf, with `$ref` resolved."""

    def walk(node, location, open_references=(), *, keys_are_fields=False):
        if isinstance(node, list):
            for item in node:
                label = f"/{item['name']}" if location.endswith("/parameters") else ""
                yield from walk(item, location + label, open_references)
        elif not isinstance(node, dict):
            yield f"{location} = {node!r}"
        elif (reference := node.get("$ref")) and reference not in open_references:
            schema = openapi["components"]["schemas"][reference.rpartition("/")[2]]
            yield from walk(schema, location, (*open_references, reference))
        else:
            yield location
            for key, value in node.items():
                if keys_are_fields or key not in IGNORED_KEYS | {"$ref"}:
                    yield from walk(
                        value,
                        f"{location}/{key}",
                        open_references,
                        keys_are_fields=key == "properties",
                    )

    return set(walk(openapi["paths"], ""))


def list_command_statements(app):
    """Return one string for each command, and for each of its arguments and options."""

    def walk(command, words):
        yield " ".join(words)
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        for index in range(len(arguments)):
            yield " ".join([*words, f"<argument {index + 1}>"])
        for option in command.params:
            if option not in arguments:
                suffix = "" if option.is_flag else " VALUE"
                for name in (*option.opts, *option.secondary_opts):
                    yield " ".join([*words, name + suffix])
        for name, subcommand in getattr(command, "commands", {}).items():
            yield from walk(subcommand, [*words, name])

    return set(walk(typer.main.get_command(app), ["keyatlas"]))
