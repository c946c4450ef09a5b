"""A PostgreSQL cluster for tests, in which each data directory gets a database of its own."""

import hashlib
import os
import shutil
import subprocess
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg

from keyatlas.core.replicated_files import upload_files
from store.engines.postgres import PostgresDatabase
from store.models import list_model_versions
from tests.support.browser import require_program
from tests.support.deployment import reserve_port

OWNER_ROLE = "keyatlas"
SETTINGS = "-c fsync=off -c full_page_writes=off -c shared_buffers=32MB -c unix_socket_directories="


def execute_sql(url, statements):
    """Execute `statements`, and return the rows of the first, if it has any."""
    with psycopg.connect(url, autocommit=True) as connection:
        result = connection.execute(statements)
        return result.fetchall() if result.description else []


def dump_rows(url):
    """Return the live rows of every table, in PostgreSQL's binary format."""
    tables = execute_sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    content = bytearray()
    with psycopg.connect(url) as connection:
        for (table,) in tables:
            with connection.cursor().copy(f"COPY {table} TO STDOUT (FORMAT binary)") as copy:
                for block in copy:
                    content += block
    return bytes(content)


class PostgresCluster:
    """A cluster in `directory`. Its databases belong to `OWNER_ROLE`, which is no superuser."""

    def __init__(self, directory):
        # Debian keeps the server's programs outside PATH.
        installed = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")))
        self._pg_ctl = require_program("pg_ctl", *installed[::-1])
        self._directory = directory
        # PostgreSQL refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        self._numbers = count()
        self._templates_by_digest = {}
        self._paths_by_name = {}
        self.port = reserve_port()
        if self._user:
            shutil.chown(directory, self._user)
        self._run_pg_ctl("init", "-o", "-U postgres -A trust -E UTF8 --locale C.UTF-8 --no-sync")
        self.start()
        self.execute_as_superuser(f"CREATE ROLE {OWNER_ROLE} LOGIN")

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 {SETTINGS}"
        self._run_pg_ctl("start", "-l", self._directory / "log", "-o", options)

    def stop(self, mode="immediate"):
        self._run_pg_ctl("stop", "-m", mode)

    def build_url(self, name, role=OWNER_ROLE):
        return f"postgresql://{role}@127.0.0.1:{self.port}/{name}"

    def execute_as_superuser(self, statement):
        return execute_sql(self.build_url("postgres", "postgres"), statement)

    def create_database(self, template="template0", options=""):
        """Create a database that `drop_databases_on_exit` covers, and return its URL."""
        name = self._create_named_database(template, options)
        self._paths_by_name[name] = None
        return self.build_url(name)

    def attach_database(self, data_directory):
        """Give the directory a database with the data of its DuckDB file or of its copied URL."""
        template = "template0"
        if url := data_directory.read_database_url():
            template = url.rpartition("/")[2]
            if self._paths_by_name.get(template) == data_directory.path:
                return
        elif data_directory.database.exists():
            template = self._convert_to_template(data_directory)
            data_directory.database.unlink()
        url = self.create_database(template)
        self._paths_by_name[url.rpartition("/")[2]] = data_directory.path
        data_directory.save_database_url(url)

    @contextmanager
    def drop_databases_on_exit(self):
        """Drop the databases that the block creates."""
        earlier_names = set(self._paths_by_name)
        yield
        for name in self._paths_by_name.keys() - earlier_names:
            self.execute_as_superuser(f"DROP DATABASE {name} WITH (FORCE)")
            del self._paths_by_name[name]

    def _create_named_database(self, template, options=""):
        name = f"test_{next(self._numbers)}"
        self.execute_as_superuser(
            f"CREATE DATABASE {name} OWNER {OWNER_ROLE} TEMPLATE {template} {options}"
        )
        return name

    def _convert_to_template(self, data_directory):
        digest = hashlib.sha256(data_directory.database.read_bytes()).digest()
        if digest not in self._templates_by_digest:
            name = self._create_named_database("template0")
            database = PostgresDatabase(self.build_url(name))
            with closing(database), database.write() as cursor:
                database.import_snapshot(cursor, data_directory.database)
                upload_files(cursor, data_directory, list_model_versions(cursor))
            self._templates_by_digest[digest] = name
        return self._templates_by_digest[digest]

    def _run_pg_ctl(self, *arguments):
        command = [self._pg_ctl, "-D", self._directory / "data", *arguments]
        result = subprocess.run(
            command, user=self._user, cwd=self._directory, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr


@contextmanager
def run_postgres():
    """Yield a running cluster. It is outside pytest's directory, which only its owner can enter."""
    with TemporaryDirectory(prefix="keyatlas-postgres-") as directory:
        cluster = PostgresCluster(Path(directory))
        try:
            yield cluster
        finally:
            cluster.stop()
