"""Claims, retries, leases, timeouts and progress."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from tests.external.remote import charging, ids_of, launch_charge
from tests.support.processes import Script, launch, register, where
from tests.support.sql import execute


def test_a_claim_begins_an_attempt_and_its_result_is_the_checkpoint(engine, remote):
    launch(engine, charging(args={"amount": "=input.amount"}, idempotency_key="'k-1'"), given={"amount": 5})
    assert "external worker to claim the step charge" in engine.next_actions("i").waits_for[0].text
    item = remote.take(actor="node")
    assert vars(item) == {
        "token": item.token,
        "process": "p",
        "step": "charge",
        "kind": "run",
        "expires_at": "2030-01-01T00:00:30Z",
        "args": {"amount": 5},
        "idempotency_key": "k-1",
        "attempt": 1,
        "instance_id": "i",
        "progress": None,
    }
    assert (where(engine), remote.claim()) == ("running/executing pay", [])
    remote.complete(item, {"receipt": 7})
    [checkpoint] = engine.checkpoints("i")
    assert (where(engine), checkpoint.result) == ("completed done", {"receipt": 7})
    assert {record.actor for record in engine.history("i")[1:]} == {"node"}


def test_only_the_first_report_counts(engine, remote, clock):
    launch_charge(engine)
    first = remote.take()
    remote.fail(first)
    clock.advance("10s")
    second, history = remote.take(), engine.history("i")
    remote.fail(first, permanent=True)
    remote.complete(first, "too late")
    assert engine.history("i") == history
    remote.complete(second, "receipt")
    history = engine.history("i")
    remote.complete(second, "another")
    remote.fail(second)
    assert remote.is_cancelled(second, "progress")
    assert (engine.history("i"), engine.get("i").steps, engine.run_watchdog()) == (history, {"pay": "receipt"}, [])


def test_a_claim_names_steps_with_or_without_their_process(engine, remote):
    assert remote.claim() == []
    for name in "pqr":
        register(engine, charging(), name=name)
        engine.start_many(name, [{}] * 2, ids=[f"{name}1", f"{name}2"])
    assert remote.claim("pay", "nothing", "nobody/charge", "p/nothing") == []
    assert ids_of(remote.claim("q/charge")) == ["q1", "q2"]
    assert [ids_of(remote.claim("charge", limit=2)) for _ in range(3)] == [["p1", "r1"], ["p2", "r2"], []]


def test_python_and_external_workers_never_take_each_other_s_steps(engine, remote):
    charge = Script("by Python")
    launch(engine, {"own": {"run": "charge", "next": "pay"}, **charging()}, {"charge": charge})
    assert remote.claim() == []
    engine.run_until_idle()
    assert (where(engine), charge.count) == ("running/ready pay", 1)
    remote.complete(remote.take(), "by Node")
    assert engine.get("i").steps == {"own": "by Python", "pay": "by Node"}


def test_values_lose_no_digit_either_way(engine, remote):
    given = {
        "price": Decimal("19.90"),
        "day": date(2030, 1, 2),
        "at": datetime(2030, 1, 2, 3, 4, tzinfo=UTC),
        "span": timedelta(minutes=90),
        "big": 10**30 + 1,
        "text": {"$decimal": ["é😀", None, 0.1]},
    }
    launch(engine, charging(args={name: f"=input.{name}" for name in given}), given=given)
    item = remote.take()
    as_text = {"price": "19.90", "day": "2030-01-02", "at": "2030-01-02T03:04:00Z", "span": "PT1H30M"}
    assert item.args == given | as_text
    body = f'{{"token": "{item.token}", "result": [{10**30 + 1}, 0.12345678901234567890123, "19.90"]}}'
    remote.client.post("/api/v1/work/complete", content=body, headers={"content-type": "application/json"})
    assert engine.get("i").steps["pay"] == [10**30 + 1, Decimal("0.12345678901234567890123"), "19.90"]


def test_failures_back_off_under_one_key_until_the_attempts_are_used_up(engine, remote, clock):
    launch_charge(engine, retry={"attempts": 3})
    items = [remote.take()]
    for delay in 10, 20:
        remote.fail(items[-1])
        clock.advance(delay - 1)
        assert remote.claim() == []
        clock.advance(1)
        items.append(remote.take())
    remote.fail(items[-1], None, message="it is down")
    assert [item.attempt for item in items] == [1, 2, 3]
    assert (len({item.idempotency_key for item in items}), len({item.token for item in items})) == (1, 3)
    error = engine.get("i").error
    assert (error.type, error.message) == ("Error", "it is down")


def test_the_type_is_what_catch_never_on_and_no_effect_on_match(engine, remote):
    options = {"catch": {"Declined": "done", "PermanentError": "held"}, "no_effect_on": "Invalid"}
    register(engine, {**charging(retry={"never_on": "Broken"}, **options), "held": {"on": {"go": "done"}}})
    for type in "Declined", "Broken", "Invalid", "Other", "Final":
        engine.start("p", id=type)
        remote.fail(remote.take(), type, permanent=type == "Final")
    assert {each.id: where(engine, each.id) for each in engine.instances()} == {
        "Declined": "completed done",
        "Broken": "error pay",
        "Invalid": "error pay",
        "Other": "running/retrying pay",
        "Final": "paused/waiting held",
    }
    for id in "Broken", "Invalid":
        engine.cancel(id)
    assert {each.instance_id for each in engine.audit() if "left_in_doubt" in each.detail} == {
        "Declined",
        "Broken",
    }


def test_retry_after_uses_no_attempt_and_leaves_no_doubt(engine, remote, clock):
    launch_charge(engine, delivery="at_most_once", retry={"attempts": 1})
    for delay in "1m", 60, 59.99999999999999:
        remote.fail(remote.take(), retry_after=delay)
        clock.advance(59)
        assert remote.claim() == []
        clock.advance(1)
    remote.fail(remote.take(), "Declined", permanent=True)
    assert engine.get("i").error.type == "Declined"
    assert engine.resume("i").status == "running"


def test_a_lapsed_lease_is_a_lost_attempt_and_the_next_goes_on_from_its_progress(engine, remote, clock):
    launch_charge(engine, retry={"attempts": 1})
    first = remote.take(lease="5s")
    history = engine.history("i")
    for progress in {"done": 1}, {"done": 2}, None:
        clock.advance(4)
        assert (remote.claim(), remote.is_cancelled(first, progress)) == ([], False)
    assert (engine.next_actions("i").progress.value, engine.history("i")) == ({"done": 2}, history)
    clock.advance(5)
    assert remote.claim() == []
    assert engine.history("i")[-1].detail["error"]["type"] == "WorkerLost"
    assert remote.is_cancelled(first, {"done": 3})
    clock.advance(2)
    second = remote.take()
    assert (second.attempt, second.idempotency_key, second.progress) == (2, first.idempotency_key, {"done": 2})
    assert remote.is_cancelled(first, {"done": 4})
    assert engine.next_actions("i").progress.value == {"done": 2}


def test_progress_belongs_to_one_visit(engine, remote):
    launch_charge(engine, next="pay", retry={"delay": 0})
    item = remote.take()
    remote.is_cancelled(item, 1)
    remote.complete(item)
    remote.fail(remote.take())
    again = remote.take()
    assert (again.progress, again.idempotency_key == item.idempotency_key) == (None, False)


def test_heartbeats_never_extend_the_timeout(engine, remote, clock):
    launch_charge(engine, timeout="20s", retry={"attempts": 1})
    item = remote.take()
    assert item.expires_at == "2030-01-01T00:00:20Z"
    clock.advance(19)
    assert not remote.is_cancelled(item)
    clock.advance(1)
    assert remote.claim() == []
    error = engine.get("i").error
    assert (error.type, error.message) == ("StepTimeout", "charge did not end within 20s")
    assert remote.is_cancelled(item)
    remote.complete(item, "late")
    assert (where(engine), engine.get("i").steps) == ("completed done", {"pay": "late"})


def test_a_worker_that_is_told_to_stop_does_not_hide_the_timeout(engine, remote, clock):
    launch_charge(engine, timeout="20s", catch={"StepTimeout": "done"})
    item = remote.take()
    clock.advance(20)
    assert remote.is_cancelled(item)
    remote.fail(item, "AbortError")
    assert where(engine) == "completed done"


def test_a_late_success_is_the_checkpoint_although_a_retry_is_in_flight(engine, remote, clock):
    launch_charge(engine)
    first = remote.take()
    clock.advance(30)
    remote.claim()
    clock.advance(2)
    second = remote.take()
    remote.complete(first, "first")
    assert where(engine) == "running/executing pay"
    remote.complete(second, "second")
    assert (where(engine), [each.result for each in engine.checkpoints("i")]) == ("completed done", ["first"])


def test_a_hold_lets_the_attempt_end_and_gives_out_no_other(engine, remote):
    launch_charge(engine, next="pay")
    item = remote.take()
    engine.pause("i")
    assert not remote.is_cancelled(item)
    remote.complete(item)
    assert (len(engine.checkpoints("i")), remote.claim()) == (1, [])
    engine.resume("i")
    remote.take()


def test_a_claim_fires_the_timers_of_the_processes_concerned_and_no_others(engine, remote, clock):
    launch(engine, {"wait": {"after": {"delay": "1h", "to": "pay"}}, **charging()})
    register(engine, {"wait": {"after": {"delay": "1h", "to": "done"}}}, name="other")
    engine.start("other", id="o")
    clock.advance("1h")
    remote.take()
    assert where(engine, "o") == "paused/waiting wait"


def test_arguments_that_cannot_be_worked_out_fail_their_instance_alone(engine, remote):
    register(engine, charging(args={"share": "=10 // input.n"}))
    engine.start_many("p", [{"n": 0}, {"n": 5}], ids=["bad", "good"])
    assert (remote.take(limit=1).args, where(engine, "bad")) == ({"share": 2}, "error pay")


def test_tokens_and_progress_are_deleted_with_their_instance(engine, remote, clock):
    launch_charge(engine)
    item = remote.take()
    remote.is_cancelled(item, 1)
    remote.complete(item)
    clock.advance("2d")
    assert engine.prune("1d") == 1
    assert [execute(engine, f"SELECT * FROM fsm_{table}") for table in ("tokens", "progress")] == [[], []]
    assert remote.post("complete", token=item.token).status_code == 404
