"""Seeded random webhooks for processes of many shapes. Each is taken once, or still waits, or has an alert."""

import os
import random
from contextlib import suppress

import pytest

from fsm_engine import AlreadyExists, InvalidTransition
from fsm_engine.testing import run_for
from tests.support.processes import DONE

REFUSE = {"when": "event.data.n % 7 == 0", "refuse": "No."}
WAIT = {"on": {"go": [REFUSE, "next"], "note": {"set": {"n": "=event.data.n"}}}}
WAITS = {"initial": "wait", "states": {"wait": WAIT, "next": DONE}}
SHAPES = [
    WAIT,
    {**WAIT, "after": {"delay": "1h", "to": "next"}},
    {"run": "ask", "next": "next"},
    {"run": "ask", "next": "next", **WAIT},
    {"parallel": {"a": WAITS, "b": WAITS}, "join": "any", "next": "next"},
    {"call": "child", "next": "next"},
]


def definition(name, chance):
    def state(position, shape):
        return replaced(shape, f"s{position + 1}")

    states = {f"s{at}": state(at, shape) for at, shape in enumerate([*chance.sample(SHAPES, 2), WAIT])}
    states["ask"] = {"run": "ask", "next": "s0"}
    initial, value = chance.choice([("s0", "=input.v"), ("ask", "=input.v"), ("ask", "=steps.ask")])
    states = {each: body for each, body in states.items() if each != "ask" or initial == "ask"}
    return {"name": name, "identifiers": {"v": value}, "initial": initial, "states": {**states, "s3": DONE}}


def replaced(part, target):
    """With "next" standing for `target`, outside its branches."""
    if isinstance(part, dict):
        return {key: each if key == "parallel" else replaced(each, target) for key, each in part.items()}
    if isinstance(part, list):
        return [replaced(each, target) for each in part]
    return target if part == "next" else part


@pytest.mark.parametrize("seed", range(int(os.environ.get("FSM_TEST_EXAMPLES", 1))))
def test_no_event_is_lost_or_doubled_whatever_the_shape(engine, seed):
    chance, names, sent = random.Random(seed), [f"p{n}" for n in range(6)], []
    engine.register({"name": "child", **WAITS})
    for name in names:
        engine.register(definition(name, chance), {"ask": lambda ctx: ctx.input["v"]})
    for n in range(150):
        name, value, move = chance.choice(names), {"v": n // 50}, chance.random()
        with suppress(AlreadyExists, InvalidTransition):
            if move < 0.75:
                event = chance.choice(["go", "go", "note"])
                engine.send_to(name, value, event, {"n": n}, key=str(n), ttl=chance.choice(["90m", "9d"]))
                sent.append(n)
            elif move < 0.9:
                engine.start(name, value)
            else:
                run_for(engine, "20m")
    engine.instances(finished=False).cancel()
    engine.run_until_idle()
    engine.run_watchdog()

    records = list(engine.audit())
    taken = [each.detail["event"]["data"]["n"] for each in records if each.trigger == "event"]
    dropped = [each for each in engine.alerts() if each.kind == "unmatched_event" and each.instance_id]
    assert len(taken) == len({*taken}) > 0
    assert (len(taken) + len(dropped) + engine.early_events().count(), engine.verify()) == (len(sent), [])
