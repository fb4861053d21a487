"""The loops that the command line runs in place of a whole worker."""

from dataclasses import replace

from fsm_engine.engine import Engine
from fsm_engine.queries import views
from fsm_engine.worker import periodic
from fsm_engine.worker.external.minder import Minder
from fsm_engine.worker.handle import run_until_idle


def tree_until_idle(engine: Engine, id: str) -> None:
    """As `Engine.run_until_idle`, but for that instance and those under it, and not as a live worker."""
    with engine._database.read() as transaction:
        root = views.find(transaction, id)
    run_until_idle(engine._catalog, replace(engine._settings(), root=root))


def watchdog_until_signalled(engine: Engine) -> None:
    """Run the watchdog and retention, with no worker, until SIGTERM or Ctrl-C."""
    periodic.run_until_signalled(engine._watchdog)


def serve_until_signalled(engine: Engine) -> None:
    """The same, and the timers of the processes that external workers take part in."""
    with Minder(engine._catalog, engine._settings()) as minder:
        periodic.run_until_signalled(engine._watchdog, minder.look)
