"""A real server for the Monitor, and a process to show in it."""

import re
from contextlib import contextmanager
from pathlib import Path

import httpx

from fsm_engine.web.server import listen, serving
from tests.support.processes import PATIENCE

LOAN = Path(__file__).parents[1] / "web" / "loan.yaml"


@contextmanager
def client_of(app):
    with (
        listen("127.0.0.1", 0) as listener,
        serving(app, listener) as url,
        httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False) as client,
    ):
        yield client


def load_loan(engine, **steps):
    """The steps that are not given return a reference."""
    names = re.findall(r"(?:run|undo): (\w+)", LOAN.read_text())
    engine.load(LOAN, dict.fromkeys(names, lambda ctx: {"reference": ctx.idempotency_key[-8:]}) | steps)
