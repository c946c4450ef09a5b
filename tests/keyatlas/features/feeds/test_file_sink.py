import stat
from pathlib import Path

import pytest

from keyatlas.core.errors import InvalidInputError
from keyatlas.features.feeds.sinks import file as sinks_file
from tests.keyatlas.features.feeds.helpers import (
    create_feed,
    deliver,
    get_attempt_seqs,
    get_feed,
    list_events,
    read_json_lines,
    submit_unscored,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "events.jsonl"


def test_file_feed_receives_every_topic_by_default(empty_context, path):
    feed = create_feed(empty_context, path, None)
    submit_unscored(empty_context, 3)

    deliver(empty_context, feed)

    events = list_events(empty_context)
    assert len(events) == 4
    assert read_json_lines(path) == [list_events(empty_context, "changes")[-1], *events]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    "rotate",
    [lambda path: path.rename(f"{path}.old"), lambda path: path.write_text("")],
    ids=["moved", "truncated"],
)
def test_file_sink_continues_after_external_rotation(empty_context, path, rotate):
    feed = create_feed(empty_context, path)
    submit_unscored(empty_context)
    deliver(empty_context, feed)

    rotate(path)
    expected_seqs = submit_unscored(empty_context)
    deliver(empty_context, feed)

    assert get_attempt_seqs(read_json_lines(path)) == expected_seqs
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize("complete_line_count", [0, 1])
def test_file_sink_truncates_partial_line_before_append(empty_context, path, complete_line_count):
    feed = create_feed(empty_context, path)
    sent_seqs = submit_unscored(empty_context, complete_line_count)
    deliver(empty_context, feed)
    with path.open("a") as file:
        file.write('{"time":17')
    sent_seqs += submit_unscored(empty_context)
    deliver(empty_context, feed)
    assert get_attempt_seqs(read_json_lines(path)) == sent_seqs


def test_file_sink_rotates_full_file_and_deletes_oldest(empty_context, path, monkeypatch):
    monkeypatch.setattr(sinks_file, "ROTATE_AT_BYTES", 10)
    monkeypatch.setattr(sinks_file, "MAX_ARCHIVE_COUNT", 2)
    feed, sent_seqs = create_feed(empty_context, path), []
    for _ in range(4):
        sent_seqs += submit_unscored(empty_context)
        deliver(empty_context, feed)
    archives = sorted(path.parent.glob("events.*"), reverse=True)
    assert [get_attempt_seqs(read_json_lines(each)) for each in archives] == [
        [seq] for seq in sent_seqs[1:]
    ]


def test_file_sink_rejects_symlink_and_keeps_backlog(empty_context, path, tmp_path):
    feed, target = create_feed(empty_context, path), tmp_path / "precious"
    target.write_text("no line break")
    path.unlink()
    path.symlink_to(target)
    sent_seqs = submit_unscored(empty_context, 2)
    deliver(empty_context, feed)
    assert "symbolic link" in get_feed(empty_context, feed).last_error
    assert target.read_text() == "no line break"
    path.unlink()
    deliver(empty_context, feed)
    assert get_attempt_seqs(read_json_lines(path)) == sent_seqs


def test_add_feed_rejects_file_with_content(empty_context, path):
    path.write_text("existing data")
    with pytest.raises(InvalidInputError, match="already holds"):
        create_feed(empty_context, path)
    assert path.read_text() == "existing data"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (".profile", "ends in .jsonl"),
        ("a\0.jsonl", "ends in .jsonl"),
        ("missing/a.jsonl", "No such file"),
    ],
)
def test_add_feed_rejects_invalid_path(empty_context, tmp_path, name, message):
    with pytest.raises(InvalidInputError, match=message):
        create_feed(empty_context, tmp_path / name)


@pytest.mark.parametrize("uses_symlink", [False, True])
def test_add_feed_rejects_path_in_data_directory(empty_context, tmp_path, uses_symlink):
    symlink = tmp_path / "symlink"
    symlink.symlink_to(empty_context.data_directory.path)
    directory = symlink if uses_symlink else empty_context.data_directory.path
    with pytest.raises(InvalidInputError, match="outside the data directory"):
        create_feed(empty_context, directory / "a.jsonl")


@pytest.mark.parametrize("locked_suffix", ["", ".1", ".5", ".9"])
def test_failed_rotation_changes_no_file(empty_context, path, monkeypatch, locked_suffix):
    feed = create_feed(empty_context, path)
    monkeypatch.setattr(sinks_file, "ROTATE_AT_BYTES", 1)
    suffixes = ["", *(f".{number}" for number in range(1, 10))]
    expected = {f"{path}{suffix}": f"file{suffix}\n" for suffix in suffixes}
    for name, text in expected.items():
        Path(name).write_text(text)
    replace = Path.replace

    def replace_unless_locked(source, target):
        if str(source) == f"{path}{locked_suffix}":
            raise PermissionError(13, "Used by another process")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    submit_unscored(empty_context)

    for _ in range(3):
        deliver(empty_context, feed)

    assert get_feed(empty_context, feed).failures == 3
    assert {str(each): each.read_text() for each in path.parent.glob("events.*")} == expected


def test_rotation_after_interrupted_one_drops_no_archive(empty_context, path, monkeypatch):
    feed = create_feed(empty_context, path)
    monkeypatch.setattr(sinks_file, "ROTATE_AT_BYTES", 1)
    monkeypatch.setattr(sinks_file, "MAX_ARCHIVE_COUNT", 3)
    for suffix, text in {"": "newest\n", ".1": "older\n", ".3": "oldest\n"}.items():
        Path(f"{path}{suffix}").write_text(text)
    submit_unscored(empty_context)

    deliver(empty_context, feed)

    assert [Path(f"{path}.{n}").read_text() for n in (1, 2, 3)] == [
        "newest\n",
        "older\n",
        "oldest\n",
    ]
