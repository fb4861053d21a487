"""Between the engine and a test's own PostgreSQL: a faulty proxy, and PgBouncer. On loopback only."""

import os
import select
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from tests.support.postgres import free_port

PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
# How the server's reply to a commit ends, and that to a query outside any transaction.
_COMMITTED, _ANSWERED = b"C\x00\x00\x00\x0bCOMMIT\x00", b"SELECT 1\x00Z\x00\x00\x00\x05I"
# A statement that commits by itself carries an audit record.
_A_RECORD = b'"to_status":'


def through(url, port):
    return sa.make_url(url).set(host="127.0.0.1", port=port).render_as_string(hide_password=False)


class Proxy:
    """`url` leads to the database through it."""

    def __init__(self, database):
        self._server = sa.make_url(database)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = through(database, self._listener.getsockname()[1])
        self.commits_until_cut = None
        """The reply to that commit is dropped, and its connection closed."""
        self._links, self._silenced, self._is_silent = [], set(), False

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exception):
        for each in self._listener, *self._links:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def fall_silent(self, *, new_ones_too):
        """The connections that are open stay so, and carry no byte ever again."""
        self._silenced.update(self._links)
        self._is_silent = new_ones_too

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self._links.append(client)
                self._silenced.update([client] if self._is_silent else [])
                threading.Thread(target=self._relay, args=[client], daemon=True).start()

    def _relay(self, client):
        with client, suppress(OSError), socket.create_connection((self._server.host, self._server.port)) as server:
            for each in client, server:
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            has_records = False
            while True:
                # Once it is silent, not even the server's goodbye gets through.
                source = select.select([client] if client in self._silenced else [client, server], [], [])[0][0]
                data = source.recv(1 << 16)
                if source is server and client in self._silenced:
                    continue
                if source is client:
                    has_records = _A_RECORD in data
                if not data or (source is server and self._cuts(data, has_records)):
                    return
                if client not in self._silenced:
                    (client if source is server else server).sendall(data)

    def _cuts(self, reply, has_records):
        if self.commits_until_cut is None or not (_COMMITTED in reply or (has_records and _ANSWERED in reply)):
            return False
        self.commits_until_cut = self.commits_until_cut - 1 if self.commits_until_cut else None
        return self.commits_until_cut is None


@contextmanager
def pgbouncer(database):
    """Its URL. It is in transaction mode, with so few server connections that every client shares them."""
    server, port = sa.make_url(database), free_port()
    with tempfile.TemporaryDirectory(prefix="fsm-pgbouncer-") as folder:
        Path(folder).chmod(0o755)
        password = f"password={server.password}" if server.password else ""
        (settings := Path(folder, "pgbouncer.ini")).write_text(
            f"[databases]\n* = host={server.host} port={server.port} user={server.username} {password}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
            "log_connections = 0\nlog_disconnections = 0\n"
        )
        # It refuses to run as root.
        user = "nobody" if os.geteuid() == 0 else None
        with subprocess.Popen([PGBOUNCER, settings], user=user, stderr=subprocess.PIPE, text=True) as process:
            try:
                assert any("process up" in line for line in process.stderr)
                yield through(database, port)
            finally:
                process.kill()
