"""The processes and steps of the samples in under_way/, and what an operator does to finish them.

The release that wrote a sample also ran `finish` on it, so a change to what that does makes the samples wrong.
"""

import hashlib

from fsm_engine import PermanentError
from fsm_engine.testing import run_for

DAMAGED = "damaged"
ENDINGS = "approved", "cancelled"

_DONE = {"end": "completed"}
_FIELDS = {"fate": {"type": "str", "default": ""}, "amount": {"type": "decimal", "default": "19.90"}}
_ACT = {"run": "act", "args": {"fate": "=input.fate", "amount": "=input.amount"}, "undo": "back"}
_UNDO_IN_DOUBT = {"run": "back", "even_if_failed": True}


def _process(name, states, **top):
    """Its work leads to a review, so that a cancel there shows which undos it is owed."""
    return {
        "name": name,
        "input": _FIELDS,
        "defaults": {"retry": {"delay": "1h"}},
        "initial": next(iter(states)),
        "states": {**states, "review": {"on": {"approve": "done"}}, "done": _DONE},
        **top,
    }


def _charge(**options):
    return {"charge": {**_ACT, "next": "review", **options}}


_BRANCH = {
    "initial": "charge",
    "states": {
        "charge": {
            "run": "act",
            "args": {"fate": "=item", "amount": "=input.amount + index"},
            "retry": False,
            "undo": _UNDO_IN_DOUBT,
            "catch": {"any": {"when": "error.type == 'TimeoutError'", "to": "done"}},
            "next": [{"when": "'waits' in item", "to": "wait"}, "done"],
        },
        "wait": {"on": {"go": "done"}},
        "done": {**_DONE, "output": "=index"},
    },
}
_FAN = {"for_each": "=input.fates", "join": "=input.join", "max_parallel": "=input.width", "do": _BRANCH}
_COUNT = [{"when": "vars.count < 10", "to": "count", "set": {"count": "=vars.count + 1"}}, "charge"]

PROCESSES = [
    _process("plain", _charge()),
    _process("pair", {"reserve": {**_ACT, "next": "charge"}, **_charge()}),
    _process("pooled", _charge(pool="bank"), pools={"bank": {"concurrency": 1}}),
    _process("large", _charge(args={**_ACT["args"], "text": "='0123456789' * 2000"})),
    _process("once", _charge(delivery="at_most_once")),
    _process("never_on", _charge(delivery="at_most_once", retry={"never_on": ["TimeoutError"]})),
    _process("one_try", _charge(retry=False)),
    _process("looked_up", _charge(retry=False, lookup="find")),
    _process("caught", _charge(retry=False, catch={"any": "review"}, undo=_UNDO_IN_DOUBT)),
    _process("dropped", _charge(retry=False, catch={"any": "review"})),
    _process("counting", {"count": {"next": _COUNT}, **_charge()}, vars={"count": 0}),
    _process(
        "scheduled",
        _charge(),
        input={**_FIELDS, "amount": "decimal"},
        schedule={"cron": "59 23 31 12 *", "input": {"amount": "=1 / (now.day - 31)"}},
    ),
    _process(
        "tree",
        {"fan": {**_FAN, "next": "review"}},
        input={
            "amount": _FIELDS["amount"],
            "fates": "list",
            "join": {"type": "any", "default": "all"},
            "width": {"type": "int", "default": 9},
        },
    ),
]


class Declined(PermanentError):
    pass


class Troubled:
    """The services while a sample is written: each call meets the fate that its argument names."""

    def act(self, ctx, fate, amount, text=""):
        if fate == "times out":
            raise TimeoutError("no reply")
        if fate == "declined":
            raise Declined("no funds")
        return object() if fate == "unstorable" else {"receipt": ctx.idempotency_key, "amount": amount}

    def back(self, ctx, fate, amount, text=""):
        if "undo times out" in fate:
            raise TimeoutError("no reply")
        if "undo declined" in fate:
            raise Declined("too late")

    def find(self, ctx, fate, amount):
        return None


class Recovered:
    """The services afterwards: every call succeeds, and is noted."""

    def __init__(self):
        self.calls = []

    def act(self, ctx, fate, amount, text=""):
        self._note("act", ctx, fate, amount, text)
        return {"receipt": "new", "amount": amount}

    def back(self, ctx, fate, amount, text=""):
        self._note("back", ctx, fate, amount, text)

    def find(self, ctx, fate, amount):
        self._note("find", ctx, fate, amount, "")
        return {"receipt": "found", "amount": amount}

    def _note(self, step, ctx, fate, amount, text):
        # By repr, so that a Decimal which came back as text or as a float is a difference.
        args = repr((fate, amount, text and hashlib.sha256(text.encode()).hexdigest()[:16]))
        call = {"id": ctx.instance_id, "step": step, "key": ctx.idempotency_key}
        self.calls.append({**call, "args": args, "result": repr(ctx.result)})


def register(engine, services):
    steps = {"act": services.act, "back": services.back, "find": services.find}
    return {each["name"]: engine.register(each, steps) for each in PROCESSES}


def finish(engine, ending):
    """Takes every instance but the damaged one to its end, and returns the calls that this made."""
    services = Recovered()
    register(engine, services)
    run_for(engine, "2h")
    for each in _unfinished(engine):
        if each.process == "scheduled":
            engine.repair(each.id, input={"amount": "5.00"})
        if each.error and each.error.type == "InvalidResult":
            engine.resume(each.id, result={"receipt": "by hand"})
        elif each.error or each.reason == "operator":
            engine.resume(each.id, force=each.process in ("once", "never_on"))
    run_for(engine, "2h")
    if ending == "cancelled":
        for each in _unfinished(engine):
            engine.cancel(each.id)
    else:
        while waiting := _unfinished(engine, branches=True, reason="waiting"):
            for each in waiting:
                engine.fire(each.id, "go" if each.parent_id else "approve")
            engine.run_until_idle()
    run_for(engine, "2h")
    return services.calls


def _unfinished(engine, **filters):
    return [each for each in engine.instances(finished=False, **filters) if each.id != DAMAGED]
