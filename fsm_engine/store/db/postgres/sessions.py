"""What the engine knows about each connection to PostgreSQL, and the settings that its statements run under.

A single statement cannot set anything for itself. So a connection that is ours alone has a writer's settings all
the time, and other transactions take them back. Any other connection keeps nothing between transactions.
"""

import sys
import time
from functools import cache
from typing import Any

import psycopg

_FOR_WRITERS = {
    # A writer only ever follows indexes. Left to the statistics, a plan made for a small table would scan it once
    # it had grown, and a bitmap scan would never mark the dead entries of a queue.
    **dict.fromkeys(["enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin", "jit"], "off"),
    # Left to itself, the server plans a statement with a LIMIT or a list anew each time, at half its cost.
    "plan_cache_mode": "force_generic_plan",
}
# It is no likelier to have died in this time than it is to die during its next statement.
_JUST_USED_SECONDS = 0.0002
USUAL_SETTINGS = "; ".join(f"SET LOCAL {name} TO DEFAULT" for name in _FOR_WRITERS)


class Session:
    def __init__(self, driver: psycopg.Connection[Any], *, is_in_our_pool: bool) -> None:
        self._driver = driver
        self.used_at = 0.0
        """When it last finished a transaction."""
        self.cursor: Any = psycopg.RawCursor(driver)
        self.is_ours = is_in_our_pool and not has_pooler(driver)
        """No application or pooler hands it to others, so it may keep settings and prepared statements."""
        if self.is_ours:
            # Only when asked to.
            driver.prepare_threshold = sys.maxsize
            settings = _FOR_WRITERS | {"default_transaction_isolation": "'read committed'"}
            driver.execute("; ".join(f"SET {name} TO {value}" for name, value in settings.items()))

    def close(self) -> None:
        self._driver.close()

    def is_alive(self) -> bool:
        """Without a round trip: a server that ends a session says why, and then closes the socket."""
        if time.monotonic() - self.used_at < _JUST_USED_SECONDS:
            return True
        try:
            self._driver.pgconn.consume_input()
            self._driver.pgconn.consume_input()
        except psycopg.OperationalError:
            return False
        return True


@cache
def opening(is_ours: bool, writes: bool, idle_timeout: float, by_key: bool) -> str:
    """The statements that begin a transaction."""
    if not writes:
        return "BEGIN ISOLATION LEVEL REPEATABLE READ" + (f"; {USUAL_SETTINGS}" if is_ours else "")
    settings = {} if is_ours else dict(_FOR_WRITERS)
    settings["idle_in_transaction_session_timeout"] = str(min(round(idle_timeout * 1000), 2**31 - 1))
    if not by_key:
        settings["plan_cache_mode"] = "auto"
    changes = (f"SET LOCAL {name} TO {value}" for name, value in settings.items())
    return "; ".join(["BEGIN ISOLATION LEVEL READ COMMITTED", *changes])


def has_pooler(driver: psycopg.Connection[Any]) -> bool:
    """A pooler stands for many server processes, so the one that it names on connecting is made up."""
    return driver.execute("SELECT pg_backend_pid()").fetchone() != (driver.info.backend_pid,)
