"""Small processes and scripted steps."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from fsm_engine import PermanentError

PATIENCE = 60
DONE = {"end": "completed"}


class Declined(PermanentError):
    pass


class Script:
    """A step that does as scripted, one entry for each call, and repeats the last entry.

    An exception is raised, a function is called with the context, and anything else is returned.
    """

    def __init__(self, *script):
        self.script = list(script) or [None]
        self.calls = []

    def __call__(self, ctx, **args):
        self.calls.append(ctx)
        ctx.args = args
        entry = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        if isinstance(entry, BaseException):
            # Or its traceback would grow with each call.
            raise entry.with_traceback(None)
        return entry(ctx) if callable(entry) else entry

    @property
    def count(self):
        return len(self.calls)

    @property
    def keys(self):
        return [ctx.idempotency_key for ctx in self.calls]


class Gate:
    """A script entry that holds its attempt in flight until it is opened."""

    def __init__(self, result=None):
        self.result = result
        self.reached = threading.Event()
        self.opened = threading.Event()

    def __call__(self, ctx):
        self.reached.set()
        assert self.opened.wait(PATIENCE)
        return self.result


@contextmanager
def in_flight(engine, gate):
    """The block runs while an attempt waits at `gate`. Afterwards the worker has run until idle."""
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(engine.run_until_idle)
        try:
            assert gate.reached.wait(PATIENCE)
            yield
        finally:
            gate.opened.set()
        working.result(PATIENCE)


def register(engine, states, steps=None, **top):
    """The process "p", which starts in its first state. It has `done` if any row leads there."""
    if "'done'" in repr((states, top)):
        states = {**states, "done": states.get("done", DONE)}
    return engine.register({"name": "p", "initial": next(iter(states)), "states": states, **top}, steps or {})


def launch(engine, states, steps=None, given=None, **top):
    """Register "p" and start its instance "i"."""
    register(engine, states, steps, **top)
    return engine.start("p", given, id="i")


def run(engine, states, steps=None, given=None, **top):
    launch(engine, states, steps, given, **top)
    engine.run_until_idle()
    return engine.get("i")


def where(engine, id="i"):
    """Such as "paused/waiting review"."""
    instance = engine.get(id)
    return f"{instance.status}{f'/{instance.reason}' if instance.reason else ''} {instance.state}"


def triggers(engine, id="i"):
    return " ".join(record.trigger for record in engine.history(id))


def working_between_tries(engine):
    """Stands in for `polls`: two tries, and all that is due is done between them."""

    def polls(_):
        yield False
        engine.run_until_idle()
        yield True

    return polls
