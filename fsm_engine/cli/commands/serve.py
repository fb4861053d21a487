"""The Monitor."""

from typing import Annotated

import typer

from fsm_engine.cli.monitoring import DEFAULT_PORT, LOOPBACK, Port, listening, run_monitor
from fsm_engine.cli.output import logging_to_stderr
from fsm_engine.cli.target import Target


def serve(
    target: Target,
    host: Annotated[
        str, typer.Option("--host", metavar="HOST", help="Any but loopback needs $FSM_TOKENS.")
    ] = LOOPBACK,
    port: Port = DEFAULT_PORT,
    worker: Annotated[bool, typer.Option("--worker", help="Also run steps and timers.")] = False,
) -> None:
    """Serve the Monitor and the HTTP API, and run the watchdog, until stopped.

    It needs no step code, unless it is also a worker. It fires the timers of processes that have external steps.
    """
    with (
        listening(host, port) as listener,
        logging_to_stderr(),
        target.open_for_a_worker() if worker else target.open_for_a_server() as engine,
    ):
        run_monitor(engine, listener, host, with_worker=worker)
