"""Sending one value to a step by each of the ways that a value can travel."""

from fsm_engine.definition.signatures import StepFunction
from fsm_engine.values import admit, decode, encode
from tests.support.processes import register

EVERY_ROUTE = {"input": "=input.x", "data": "=vars.data", "variable": "=vars.copy", "result": "=steps.give"}
_STATES = {
    "give": {"run": "give", "next": "wait"},
    "wait": {"on": {"go": {"to": "take", "set": {"data": "=event.data.x", "copy": "=input.x"}}}},
    "take": {"run": "take", "args": EVERY_ROUTE, "next": "done"},
}


def under(hint, value):
    """The same way, without a database."""

    def step(x: hint): ...

    return StepFunction("step", step).bind({"x": decode(encode(admit(value, "it")))}, takes_all=True)["x"]


def arrivals(engine, value, hint):
    """What a step that has `hint` gets, by route. Raises InvalidInput if the start is refused."""
    got = {}

    def take(input: hint, data: hint, variable: hint, result: hint):
        got.update(input=input, data=data, variable=variable, result=result)

    register(engine, _STATES, {"give": lambda: value, "take": take})
    id = engine.start("p", {"x": value}).id
    engine.send(id, "go", {"x": value})
    engine.run_until_idle()
    assert engine.get(id).error is None
    return got
