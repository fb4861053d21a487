"""A throwaway PostgreSQL, run from the installed binaries."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
import sqlalchemy as sa

MISSING = "PostgreSQL is not installed (no initdb) and FSM_TEST_POSTGRES_URL is not set"


def find_binaries():
    """The folder that holds initdb, or None. Debian keeps it off the PATH."""
    on_path = shutil.which("initdb")
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    return Path(on_path).resolve().parent if on_path else debian[-1].parent if debian else None


def is_available():
    return bool(os.environ.get("FSM_TEST_POSTGRES_URL") or find_binaries())


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """Listens on loopback only. With `syncs` off it is quicker, and only a power cut could tell the difference."""

    def __init__(self, syncs=True):
        self.syncs = syncs
        self.binaries = find_binaries()
        self.folder = Path(tempfile.mkdtemp(prefix="fsm-postgres-"))
        # PostgreSQL refuses to run as root.
        self.user = "postgres" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        self.port = free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"

    def __enter__(self):
        self._run("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
        self.start()
        return self

    def __exit__(self, *exception):
        self.crash()
        shutil.rmtree(self.folder)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        options += (
            "" if self.syncs else " -c fsync=off -c full_page_writes=off -c wal_level=minimal -c max_wal_senders=0"
        )
        self._run("pg_ctl", "start", "--wait", "--log", str(self.folder / "log"), "--options", options)

    def crash(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    @contextmanager
    def as_standby(self):
        """Of no primary, so it serves what it had. Afterwards it is promoted."""
        self._run("pg_ctl", "stop", "--mode=fast")
        (self.folder / "data" / "standby.signal").touch()
        self.start()
        try:
            yield
        finally:
            self._run("pg_ctl", "promote", "--wait")

    def _run(self, program, *arguments):
        command = [self.binaries / program, *arguments, "--pgdata", self.folder / "data"]
        done = subprocess.run(command, user=self.user, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def server_url(syncs=True):
    if given := os.environ.get("FSM_TEST_POSTGRES_URL"):
        yield given
    else:
        with Server(syncs) as server:
            yield server.url


class Databases:
    """Makes databases on one server. All are dropped by the time that it is closed."""

    def __init__(self, server):
        self._url = sa.make_url(server).set(drivername="postgresql")
        self._admin = self._connect()
        # Copying the files takes two checkpoints, so it is the quicker way only where those sync nothing.
        self._copies_files = self._admin.info.server_version >= 150000 and self._ask("SHOW fsync") == [("off",)]
        self._used = []

    def close(self):
        self._drop_used()
        self._admin.close()

    @contextmanager
    def new(self, copy_of=None, encoding=None):
        """Gives its URL."""
        name = f"fsm_test_{uuid.uuid4().hex}"
        create = f"CREATE DATABASE {name}" + (f" TEMPLATE {sa.make_url(copy_of).database}" if copy_of else "")
        create += f" TEMPLATE template0 LOCALE 'C' ENCODING '{encoding}'" if encoding else ""
        self._ask(create + (" STRATEGY FILE_COPY" if self._copies_files else ""))
        try:
            yield self._url.set(database=name).render_as_string(hide_password=False)
        finally:
            # A DROP sleeps for 0.1 s if a session is still on its way out, so each waits for the next one's turn.
            sessions = f"pg_stat_activity WHERE datname = '{name}' AND backend_type = 'client backend'"
            self._ask(f"SELECT pg_terminate_backend(pid) FROM {sessions}")
            self._drop_used()
            self._used.append(name)

    def _drop_used(self):
        while self._used:
            self._ask(f"DROP DATABASE IF EXISTS {self._used.pop()} WITH (FORCE)")

    def _ask(self, statement):
        try:
            cursor = self._admin.execute(statement)
        except psycopg.OperationalError:
            if not self._admin.closed:
                raise
            # The test has restarted the server.
            self._admin = self._connect()
            cursor = self._admin.execute(statement)
        return cursor.description and cursor.fetchall()

    def _connect(self):
        return psycopg.connect(self._url.render_as_string(hide_password=False), autocommit=True)


@contextmanager
def empty_database(server, copy_of=None, encoding=None):
    """The URL of a new database on `server`, dropped afterwards."""
    with closing(Databases(server)) as databases, databases.new(copy_of, encoding) as url:
        yield url
