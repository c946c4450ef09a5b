"""Helpers to fill a data directory, shift its clock and search its bytes."""

import struct
from datetime import datetime, timedelta

import duckdb

from keyatlas.core import clock
from keyatlas.core.data_directory import DataDirectory
from keyatlas.features.training.service import assessment, models
from tests.support.logins import send_login_body
from tests.support.postgres import dump_rows, execute_sql
from tests.support.typists import ENROLLED, IMPOSTORS, build_typical_body


def send_traffic(context, first=0, rounds=2, typists=ENROLLED[:3]):
    """Send genuine logins for `typists`, then one impostor attempt at each. Return the logins."""
    genuine = [
        build_typical_body(each, n) for n in range(first, first + rounds) for each in typists
    ]
    impostor_bodies = [
        build_typical_body(impostor, first, user=victim.name, session=f"{first}")
        for impostor, victim in zip(IMPOSTORS, typists, strict=False)
    ]
    return [send_login_body(context, body) for body in (*genuine, *impostor_bodies)]


def set_clock_offset(monkeypatch, **offset):
    """Shift this process's clock by `timedelta(**offset)`."""

    class OffsetDatetime(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(**offset)

    monkeypatch.setattr(clock, "datetime", OffsetDatetime)


def patch_training_in_process(monkeypatch):
    """Train without a worker process, which takes seconds to import its libraries."""

    def run_in_process(job, *arguments, progress, **_):
        return job(*arguments, progress=progress)

    for module in (models, assessment):
        monkeypatch.setattr(module, "run_in_subprocess", run_in_process)


def edit_database(data_directory, statements):
    """Execute SQL directly on the database, bypassing keyatlas, and return the rows."""
    if url := data_directory.read_database_url():
        return execute_sql(url, statements)
    with duckdb.connect(data_directory.database) as connection:
        return connection.execute(statements).fetchall()


def find_files_containing(directory, *texts, times_ms=()):
    """Return the files that hold any of `texts`, in any case, or `times_ms`, in binary or text."""
    needles = [str(each).encode() for each in (*texts, *times_ms)]
    needles += [struct.pack("<d", each) for each in times_ms]
    files = {path: path.read_bytes().lower() for path in directory.rglob("*") if path.is_file()}
    if url := DataDirectory(directory).read_database_url():
        files[directory / "(rows in PostgreSQL)"] = dump_rows(url).lower()
    return sorted(
        str(path.relative_to(directory))
        for path, content in files.items()
        if any(needle.lower() in content + path.name.encode().lower() for needle in needles)
    )
