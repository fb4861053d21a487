"""A bank whose ledger shows what really happened, and ways to make its calls slow."""

import threading
import time

from tests.support.processes import DONE, Script, launch, triggers

# Shorter than usual, since a broken promise here often shows as a signal that never comes.
PATIENCE = 10

# The timeout is shorter than a lease, so that passing it lets no lease lapse.
TIMEOUT = 10
ONE_TRY = {"timeout": TIMEOUT, "retry": False}
AT_MOST_ONCE = {"timeout": TIMEOUT, "delivery": "at_most_once"}
EVEN_IF_FAILED = {"run": "refund", "even_if_failed": True}
WAIT = {"wait": {"on": {"go": "done"}}}
FAILED = {"failed": {"end": "cancelled"}}


class Bank:
    """Its steps are scripts. Left alone, each does its work. Receipts are r1, r2... in the order of landing."""

    def __init__(self, clock):
        self.ledger, self.receipts, self.slow_calls = [], [], []
        self.charge, self.refund = Script(self.charges), Script(self.refunds)
        self.find = Script(lambda ctx: self.receipts[-1] if self.receipts else None)
        self.reserve = Script(lambda ctx: self.ledger.append("reserve"))
        self.release = Script(lambda ctx: self.ledger.append("release"))
        self.ship = Script(lambda ctx: self.ledger.append("ship"))
        self._clock = clock

    def steps(self, *charge):
        """All the steps, with `charge` following this script if there is one."""
        self.charge.script = list(charge) or self.charge.script
        return {name: getattr(self, name) for name in ("charge", "refund", "find", "reserve", "release", "ship")}

    def charges(self, ctx):
        self.receipts.append(receipt := f"r{len(self.receipts) + 1}")
        self.ledger.append(f"charge {receipt}")
        return receipt

    def refunds(self, ctx):
        self.ledger.append(f"refund {ctx.result}")

    def charges_and_raises(self, error):
        def entry(ctx):
            self.charges(ctx)
            raise error

        return entry

    def slowly(self, entry=None):
        """A script entry that outlasts its timeout, and only then does as `entry` says: by default, charges."""
        self.slow_calls.append(slow := Slow(self._clock, entry or self.charges))
        return slow


class Slow:
    def __init__(self, clock, entry):
        self._clock, self._then = clock, Script(entry)
        self.opened, self.ended = threading.Event(), threading.Event()

    def __call__(self, ctx):
        self.instance_id = ctx.instance_id
        self._clock.advance(TIMEOUT)
        try:
            self.opened.wait()
            return self._then(ctx)
        finally:
            self.ended.set()

    def let_go(self):
        self.opened.set()
        assert self.ended.wait(PATIENCE)

    def finish(self, engine):
        """Lets it end, waits until its outcome is stored, and does the work that follows."""
        before = triggers(engine, self.instance_id).count("late")
        self.let_go()
        eventually(lambda: triggers(engine, self.instance_id).count("late") > before, "a late record")
        work(engine)


def eventually(read, what):
    """What `read` gives, once that is true."""
    deadline = time.monotonic() + PATIENCE
    while not (value := read()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.005)
    return value


def work(engine):
    """Like `run_until_idle`, but quick to see that a step has moved the clock."""
    engine.worker(poll=0.01).run(until_idle=True)


def begin(engine, states, steps, **top):
    """Starts "i", and works until idle."""
    launch(engine, states, steps, **top)
    work(engine)


def cancel(engine, id="i", **options):
    engine.cancel(id, **options)
    work(engine)


def pay(**options):
    """The one state `pay`."""
    return {"pay": {"run": "charge", "next": "done", **options}}


def reserve(then="pay"):
    return {"reserve": {"run": "reserve", "undo": "release", "next": then}}


def below(how, engine, states, steps, **options):
    """The one state `fan`, which runs `states` as a branch or as a called child."""
    table = {"initial": next(iter(states)), "states": {**states, "done": DONE}}
    if how == "branch":
        return {"fan": {"parallel": {"only": table}, "next": "done", **options}}
    engine.register({"name": "child", **table}, steps)
    return {"fan": {"call": "child", "next": "done", **options}}


def as_async(script):
    async def call(ctx):
        return script(ctx)

    return call


def alerts(engine, kind=None):
    """Those that are open after a pass of the watchdog."""
    engine.run_watchdog()
    return [alert for alert in engine.alerts() if kind in (None, alert.kind)]


def kinds(engine):
    return sorted(alert.kind for alert in alerts(engine))


def results(engine, id="i"):
    return [each.result for each in engine.checkpoints(id) if (each.kind, each.step) == ("run", "charge")]
