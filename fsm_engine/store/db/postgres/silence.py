"""Noticing that a connection to PostgreSQL has died without closing, as behind a proxy that drops its bytes.

TCP's keepalive is answered by the proxy. A plain time limit would also cut off slow queries and waits for a lock.
So after a silence, a second connection asks the server whether it is working on the first.
"""

import math
import socket
import time
from contextlib import suppress
from typing import Any

import psycopg

_SILENCE_SECONDS = 4
_PROBE_SECONDS = 3
# A pooler hides which session is ours, and a full server takes no second connection.
_LONGEST_UNEXPLAINED_SECONDS = 600
_IS_WORKING = (
    "SELECT pg_backend_pid(), EXISTS (SELECT FROM pg_stat_activity WHERE pid = %s"
    " AND state NOT LIKE 'idle%%' AND wait_event_type IS DISTINCT FROM 'Client')"
)


class Silent(psycopg.OperationalError):
    pass


class WaryConnection(psycopg.Connection[Any]):
    is_probe = False

    def wait(self, gen: Any, *given: Any, **named: Any) -> Any:
        return super().wait(self._watched(gen), *given, **named)

    def _watched(self, exchange: Any) -> Any:
        """psycopg resumes an exchange when its socket is ready, and with nothing ten times a second meanwhile."""
        ready, silent_since, ask_at, is_dead = None, math.inf, math.inf, False
        while True:
            try:
                wanted = exchange.send(ready)
            except StopIteration as end:
                return end.value
            if ready := (yield wanted):
                silent_since, ask_at, is_dead = math.inf, math.inf, False
            elif is_dead:
                # Only now, since the answer may have come while the second connection asked.
                hang_up(self)
                raise Silent(f"the server has not answered for {time.monotonic() - silent_since:.0f} seconds")
            elif silent_since == math.inf:
                silent_since, ask_at = time.monotonic(), time.monotonic() + _SILENCE_SECONDS
            elif time.monotonic() >= ask_at:
                is_dead = self.is_probe or self._is_forgotten(time.monotonic() - silent_since)
                ask_at = time.monotonic() + _SILENCE_SECONDS

    def _is_forgotten(self, silence: float) -> bool:
        place: dict[str, Any] = {**self.info.get_parameters(), "connect_timeout": _PROBE_SECONDS}
        try:
            with WaryConnection.connect(
                **place, password=self.info.password, autocommit=True, prepare_threshold=None
            ) as probe:
                probe.is_probe = True
                with probe.transaction():
                    # A role that the user takes on connecting may not see what the user's sessions do.
                    probe.execute("SET LOCAL ROLE NONE")
                    [(probes_pid, is_working)] = probe.execute(_IS_WORKING, [self.info.backend_pid]).fetchall()
                if probes_pid == probe.info.backend_pid:
                    return not is_working
        except (psycopg.errors.ConnectionTimeout, Silent):
            return True
        except psycopg.Error:
            pass
        return silence > _LONGEST_UNEXPLAINED_SECONDS


def hang_up(driver: psycopg.Connection[Any]) -> None:
    """The server then rolls back. Closing the connection instead would free it under the thread that uses it."""
    with suppress(psycopg.Error, OSError), socket.socket(fileno=socket.dup(driver.fileno())) as wire:
        wire.shutdown(socket.SHUT_RDWR)
