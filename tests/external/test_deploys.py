"""Steps that move between Python and external workers."""

from fsm_engine import Lookup, State, admin
from tests.external.remote import charging, launch_charge
from tests.support.processes import Script, launch, register, where


def test_a_visit_moves_between_python_and_external_workers_with_its_key_and_progress(engine, remote, clock):
    def save_and_fail(ctx):
        ctx.save_progress("by Python")
        raise ConnectionError

    charge = Script(save_and_fail, "receipt")
    launch_charge(engine, {"charge": charge}, external=False)
    engine.run_until_idle()
    register(engine, charging())
    assert engine.instances().change_revision(to=2).changed == 1
    clock.advance(10)
    engine.run_until_idle()
    item = remote.take()
    assert (item.attempt, item.idempotency_key, item.progress) == (2, charge.keys[0], "by Python")
    assert "is executing a step" in engine.instances().change_revision(to=1).skipped["i"]
    remote.is_cancelled(item, "by Node")
    remote.fail(item)
    assert engine.instances().change_revision(to=1).changed == 1
    clock.advance(20)
    assert remote.claim() == []
    engine.run_until_idle()
    assert (where(engine), charge.calls[1].attempt, charge.calls[1].progress) == ("completed done", 3, "by Node")


def test_a_visit_moves_to_python_between_its_lookup_and_its_run(engine, remote):
    launch_charge(engine, lookup="find", retry={"delay": 0})
    remote.fail(remote.take())
    remote.complete(remote.take("lookup"), None)
    charge = Script()
    register(engine, charging(lookup="find", external=False), {"charge": charge, "find": Script()})
    assert engine.instances().change_revision(to=2).changed == 1
    engine.run_until_idle()
    assert (where(engine), [ctx.attempt for ctx in charge.calls]) == ("completed done", [2])


def test_the_deploy_check_asks_for_no_function_of_an_external_step(engine, remote):
    states = charging(lookup="find", undo="refund", next="ship")
    states["ship"] = {
        "run": "ship",
        "external": True,
        "undo": {"run": "recall", "external": False},
        "next": "done",
    }
    launch(engine, states, {"recall": Script()})
    for move in remote.take, lambda: engine.cancel("i"):
        [problem] = admin.processes.stranded_by(engine, {"p": {}})
        assert "the step 'recall' is gone" in problem.message
        move()
    assert admin.processes.stranded_by(engine, {"p": {}}) == []


def test_a_lookup_that_says_only_its_name_reads_back_as_that_name():
    given = ["find", {"run": "find"}, Lookup(run="find"), {"run": "find", "external": False}]
    found = [State(run="charge", lookup=each).lookup for each in given]
    assert found == ["find", "find", "find", Lookup(run="find", external=False)]
