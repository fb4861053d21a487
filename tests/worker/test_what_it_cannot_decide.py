"""An instance that a newer release wrote, or that meets a bug of the engine's, is left as it is."""

import pytest

from fsm_engine import StorageError
from fsm_engine.machine import visits
from tests.support.processes import Script, launch, register, triggers, where
from tests.support.sql import execute

STATES = {"a": {"run": "work", "next": "b"}, "b": {"run": "work", "next": "done"}}
NEWER = {
    "an unknown key": """progress = '{"from_the_future": 1,' || substr(progress, 2)""",
    "an unknown case": "progress = replace(progress, 'Queued', 'Asleep')",
    "a later format": "format = format + 1",
}


def stored(engine):
    return execute(engine, "SELECT * FROM fsm_instances WHERE id = 'i'")


@pytest.mark.parametrize("change", NEWER.values(), ids=list(NEWER))
def test_a_newer_instance_is_left_alone_and_holds_up_no_other(engine, make_engine, clock, caplog, change):
    launch(engine, STATES, {"work": (work := Script())})
    [(progress,)] = execute(engine, "SELECT progress FROM fsm_instances")
    execute(engine, f"UPDATE fsm_instances SET {change}")
    before = stored(engine)
    engine.start("p", id="behind")
    engine.run_until_idle()
    clock.advance("2d")
    assert (engine.run_watchdog(), engine.verify()) == ([], [])
    assert "upgrade fsm-engine" in caplog.text
    for command in engine.cancel, engine.pause:
        with pytest.raises(StorageError, match="newer fsm-engine"):
            command("i")
    assert (stored(engine), where(engine, "behind"), work.count) == (before, "completed done", 2)

    execute(engine, "UPDATE fsm_instances SET progress = :progress, format = 2 WHERE id = 'i'", progress=progress)
    register(successor := make_engine(), STATES, {"work": work})
    successor.run_until_idle()
    assert where(engine) == "completed done"


def test_a_bug_is_not_stored_as_the_instance_s_error_and_loses_no_result(engine, clock, caplog, monkeypatch):
    launch(engine, STATES, {"work": (work := Script("first", "second"))})
    with monkeypatch.context() as broken:
        broken.setattr(visits, "take", lambda *given, **named: {}["a bug"])
        engine.run_until_idle()
    assert "a bug in fsm-engine" in caplog.text
    assert (engine.get("i").error, triggers(engine)) == (None, "start begin checkpoint")
    clock.advance("1h")
    assert [alert.kind for alert in engine.run_watchdog()] == ["unclaimed"]
    engine.run_until_idle()
    assert (where(engine), engine.get("i").steps) == ("completed done", {"a": "first", "b": "second"})
    assert work.count == 2
