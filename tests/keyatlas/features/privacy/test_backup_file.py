import errno
import multiprocessing
import os
import signal
from types import SimpleNamespace
from zipfile import ZipFile

import pytest

from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.core.rpc import RpcClient
from keyatlas.features.privacy.backup_file import remove_abandoned_backups, write_backup
from keyatlas.features.privacy.service.backup import stream_backup
from keyatlas.server.rpc import start_rpc_server
from tests.support.backups import create_backup


@pytest.fixture
def remote_client(context):
    with start_rpc_server(context, "http://127.0.0.1"):
        yield RpcClient.discover(context.data_directory)


def test_write_backup_sends_no_path_to_server(context, remote_client, tmp_path):
    requests = []

    def run(operation, *args, **kwargs):
        requests.append((args, list(kwargs)))
        return remote_client.run(operation, *args, **kwargs)

    write_backup(SimpleNamespace(run=run), context.data_directory, tmp_path / "backup?.zip")

    assert requests == [((), ["write"])]
    with ZipFile(tmp_path / "backup?.zip") as archive:
        assert archive.testzip() is None
        assert context.data_directory.database.name in archive.namelist()


def test_stream_backup_reports_full_disk_of_command(context, remote_client):
    def write(chunk):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space left"):
        remote_client.run(stream_backup, write=write)

    with context.maintenance_lock:
        assert list(context.data_directory.scratch.iterdir()) == []


def write_backup_until_killed(home, target):
    def run(operation, write):
        write(b"biometric data" * 100_000)
        os.kill(os.getpid(), signal.SIGKILL)

    write_backup(SimpleNamespace(run=run), home, target)


@pytest.mark.slow
def test_write_backup_removes_partial_file_of_killed_run(context, tmp_path):
    first_directory = tmp_path / "first"
    first_directory.mkdir()
    process = multiprocessing.get_context("spawn").Process(
        target=write_backup_until_killed,
        args=(context.data_directory, first_directory / "backup.zip"),
    )
    process.start()
    process.join()
    assert [path.suffix for path in first_directory.iterdir()] == [".keyatlas-partial"]

    create_backup(context, CLI_ACTOR, tmp_path / "backup.zip")

    assert list(first_directory.iterdir()) == []
    assert list(context.data_directory.path.glob("keyatlas.backup-*")) == []


def test_remove_abandoned_backups_keeps_running_backup(empty_deployment, tmp_path):
    def run(operation, write):
        write(b"content")
        remove_abandoned_backups(empty_deployment.data_directory)

    empty_deployment.data_directory.create()
    write_backup(SimpleNamespace(run=run), empty_deployment.data_directory, tmp_path / "backup.zip")

    assert (tmp_path / "backup.zip").read_bytes() == b"content"
