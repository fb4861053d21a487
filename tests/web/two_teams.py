"""The process "order", another team's beside it, and a token of every kind.

All that is the other team's has THEIRS in it, and all that an order holds has PRIVATE.
"""

from contextlib import contextmanager

import pytest

from fsm_engine.web import create_app
from tests.support.monitor import client_of
from tests.support.processes import DONE, Declined

THEIRS, PRIVATE = "xqz", "pvz"
LISTS = [
    *("read", "start", "signal", "work", "operate", "role=credit", "read+signal", "start+signal+work"),
    *("read+process=order", "operate+work+process=order", "start+signal+process=order", "work+step=pack"),
    *("role=credit+process=order", "follow", "follow+process=order"),
]
NARROWED = "operate+work+process=order"
_SECRETS = {listed: f"secret-{number}" for number, listed in enumerate(["", *LISTS])}


def bearing(listed):
    """The headers of the token with that list. "" is the one with no list."""
    return {"Authorization": f"Bearer {_SECRETS[listed]}"}


@contextmanager
def served(engine):
    """Gives the app and its client."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FSM_TOKENS", ",".join(f"ann:{key}:{listed}".rstrip(":") for listed, key in _SECRETS.items()))
        app = create_app(engine)
    with client_of(app) as client:
        yield app, client


def define(engine, name, mark):
    """Its input `way` says whether it waits, fails, backs off, ends, or is left for an external worker."""

    def work(way):
        if way in ("fails", "retries"):
            raise (Declined if way == "fails" else OSError)(f"{mark} went wrong")
        return f"{mark}-result"

    ways = [{"when": "input.way == 'ends'", "to": "done"}, {"when": "input.way == 'packs'", "to": f"{name}_pack"}]
    states = {
        f"{name}_work": {
            "run": f"{name}_step",
            "args": {"way": "=input.way"},
            "pool": "gateway",
            "retry": {"delay": "9d", "max_delay": "9d"},
            "next": [*ways, {"to": f"{name}_wait"}],
        },
        f"{name}_wait": {
            "on": {
                "poke": {"set": {"kept": "=input.secret"}},
                "price": {"set": {"kept": "=input.prices[event.data.sku]"}},
                "approve": {"when": f"input.secret != '{mark}'", "to": "done"},
            }
        },
        f"{name}_pack": {"run": "pack", "external": True, "args": {"secret": "=input.secret"}, "next": "done"},
        "done": {**DONE, "output": "=input.secret"},
    }
    top = {
        "vars": {"kept": mark},
        "tenant": "=input.secret",
        "identifiers": {"ref": f"='waits' if instance_id == '{name}-waits' else null"},
        "schedule": {"cron": "0 0 1 6 *", "input": given(mark)},
    }
    top["watchdog"] = {"error": "0s", "retrying": "0s"}
    pools = {"gateway": {"concurrency": 9}, f"{name}_pool": {"concurrency": 1}}
    engine.register(
        {"name": name, "initial": f"{name}_work", "states": states, "pools": pools, **top}, {f"{name}_step": work}
    )


def given(mark, way="waits"):
    return {"way": way, "secret": mark, "prices": {mark: 1}}


def populate(engine, name, mark):
    """Leaves "NAME-waits", "NAME-fails" and so on, with their alerts."""
    define(engine, name, mark)
    for way in "waits", "fails", "retries", "ends", "packs":
        engine.start(name, given(mark, way), id=f"{name}-{way}", labels={"team": mark}, actor=f"{name}-starter")
    engine.send_to(name, {"ref": mark}, "poke", {"secret": mark}, key=mark)
    engine.run_until_idle()
    engine.run_watchdog()


def both_teams(engine):
    for name, mark in (THEIRS, THEIRS), ("order", PRIVATE):
        populate(engine, name, mark)
    for name, mark in (THEIRS, THEIRS), ("order", PRIVATE):
        engine.start(name, given(mark), id=f"{name}-queued")
