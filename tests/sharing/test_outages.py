"""A pool's breaker, pausing a pool, and ending a backoff."""

from collections import Counter

import pytest

from fsm_engine import InvalidTransition, NotFound, PermanentError, RetryAfter, VersionConflict, step
from fsm_engine.testing import run_for
from tests.support.processes import DONE, Script, register, triggers, where
from tests.support.sql import execute

BREAKER = {"api": {"breaker": {"failures": 3, "probe": "30s"}}}


class Service:
    def __init__(self, clock):
        self.clock, self.is_down, self.calls, self.failed = clock, True, [], []
        self.began = clock.now()

    def __call__(self, ctx):
        self.calls.append(call := ((self.clock.now() - self.began).total_seconds(), ctx.instance_id))
        if self.is_down:
            self.failed.append(call)
            raise ConnectionError("refused")


@pytest.fixture
def service(clock):
    return Service(clock)


def define(engine, work, name="p", pools=BREAKER, more=None, **options):
    states = {"a": {"run": "work", "pool": "api", "next": "done", **options}, "done": DONE}
    engine.register(
        {"name": name, "initial": "a", "states": states, "pools": pools}, {"work": work, **(more or {})}
    )


def pool(engine):
    return engine.stats().pools[0]


def one_at_a_time(engine):
    engine.worker(concurrency=1).run(until_idle=True)


def trip(engine, service, name="p"):
    """The breaker is open, and three instances of the process wait."""
    define(engine, service, name)
    engine.start_many(name, [{}] * 3)
    engine.run_until_idle()
    assert pool(engine).breaker == "open"


def watch(engine, minutes):
    for _ in range(minutes):
        run_for(engine, "1m")
        engine.run_watchdog()


def test_1000_instances_come_through_a_20_minute_outage(make_engine, service):
    engine = make_engine(notify=[(messages := []).append])
    define(engine, service, pools={"api": {"breaker": {"failures": 10, "probe": "30s"}}})
    engine.start_many("p", [{}] * 1000)
    watch(engine, 20)
    [alert] = engine.alerts()
    assert (alert.kind, alert.pool, alert.instance_id, alert.error) == (
        "pool_down",
        "api",
        None,
        "ConnectionError",
    )
    probes = [each for each in service.calls if each[0]]
    assert ([at for at, _ in probes], len({id for _, id in probes})) == ([*range(30, 1201, 30)], 40)

    service.is_down = False
    watch(engine, 2)
    assert Counter(each.status for each in engine.instances()) == {"completed": 1000}
    assert len(service.failed) < 150
    assert [(each.id, each.resolved_at is not None) for each in engine.alerts(open=None)] == [(alert.id, True)]
    assert [(each.kind, each.resolved) for each in messages] == [("pool_down", False), ("pool_down", True)]
    assert "fsm resume-pool api" in messages[0].text
    waves = Counter(at for at, _ in service.calls[len(service.failed) :])
    assert list(waves.values()) == [3, 2, 4, 8, 16, 32, 64, 128, 256, 487]
    assert (pool(engine).breaker, engine.verify()) == ("closed", [])
    assert len(execute(engine, "SELECT * FROM fsm_pool_verdicts")) <= 100, "only the last rounds' are left"


def test_it_takes_different_instances_in_a_row(engine):
    def work(ctx):
        if not ctx.instance_id.startswith("good"):
            raise ConnectionError

    define(engine, work, retry={"attempts": "unlimited", "delay": "1h"})
    for id, breaker in {"a": "closed", "b": "closed", "good": "closed", "c": "closed", "d": "closed"}.items():
        engine.start("p", id=id)
        engine.run_until_idle()
        for _ in range(3 * (id == "c")):
            engine.retry_now("c")
            engine.run_until_idle()
        assert pool(engine).breaker == breaker
    engine.start("p", id="e")
    engine.run_until_idle()
    assert pool(engine).breaker == "open"


def test_failures_count_across_workers_and_processes(engine, make_engine, service):
    for name in "pqr":
        define(other := make_engine(), service, name)
        other.start(name)
        other.run_until_idle()
    define(engine, service)
    engine.start("p")
    run_for(engine, "29s")
    assert (len(service.calls), pool(engine).waiting, pool(engine).down_since) == (3, 4, service.began)


@pytest.mark.parametrize(
    ("error", "options", "breaker"),
    [
        (PermanentError(), {}, "recovering"),
        (KeyError(), {"catch": {"KeyError": "done"}}, "recovering"),
        (RetryAfter("1h"), {}, "open"),
        (TimeoutError(), {}, "open"),
    ],
)
def test_what_a_probe_raises_says_whether_the_service_is_back(engine, service, error, options, breaker):
    trip(engine, service, "first")
    engine.instances().cancel()
    define(engine, Script(error), **options)
    engine.start("p")
    run_for(engine, "30s")
    assert pool(engine).breaker == breaker


def test_errors_that_are_not_retried_never_open_it(engine):
    define(
        engine, Script(PermanentError(), RetryAfter("1h"), RetryAfter("1h"), RetryAfter("1h"), PermanentError())
    )
    engine.start_many("p", [{}] * 9)
    one_at_a_time(engine)
    assert (pool(engine).breaker, engine.instances(status="error").count()) == ("closed", 6)


def test_a_probe_uses_no_attempt_even_if_it_is_the_only_one(engine, service):
    trip(engine, service, "first")
    engine.instances().cancel()
    define(engine, service, retry=False)
    engine.start("p", id="i")
    run_for(engine, "5m")
    service.is_down = False
    run_for(engine, "30s")
    assert ([id for _, id in service.calls].count("i"), where(engine)) == (11, "completed done")


def test_an_urgent_instance_that_always_fails_is_not_every_probe(engine, service):
    def work(ctx):
        assert ctx.instance_id != "poison"
        service(ctx)

    states = {"a": {"run": "work", "pool": "api", "next": "done"}}
    register(engine, states, {"work": work}, pools=BREAKER, priority="=1 if instance_id == 'poison' else 5")
    engine.start_many("p", [{}] * 3, ids=["poison", "x", "y"])
    engine.run_until_idle()
    service.is_down = False
    run_for(engine, "70s")
    assert [where(engine, id) for id in "xy"] == ["completed done"] * 2


def test_a_service_that_fails_again_as_it_recovers_is_spared_again(engine, service):
    trip(engine, service)
    engine.start_many("p", [{}] * 100)
    service.is_down = False
    run_for(engine, "31s")
    service.is_down, before = True, len(service.calls)
    run_for(engine, "25s")
    assert (pool(engine).breaker, len(service.calls) - before) == ("open", 4)


# `within`


@pytest.mark.parametrize("hold", ["breaker", "pause"])
def test_within_keeps_running_for_a_visit_in_doubt(engine, service, hold):
    pools = {"api": {"breaker": {"failures": 1 if hold == "breaker" else 9, "probe": "1h"}}}
    define(engine, service, pools=pools, retry={"within": "5m"})
    engine.start("p", id="in doubt")
    engine.run_until_idle()
    if hold == "pause":
        engine.pause_pool("api")
    engine.start("p", id="never tried")
    run_for(engine, "4m59s")
    assert where(engine, "in doubt") == "running/retrying a"
    run_for(engine, "5s")
    error = engine.get("in doubt").error
    assert (error.type, "`within` passed while it waited for the pool 'api'" in error.message) == (
        "ConnectionError",
        True,
    )
    service.is_down = False
    engine.resume_pool("api")
    run_for(engine, "5s")
    assert ([id for _, id in service.calls], where(engine, "never tried")) == (
        ["in doubt", "never tried"],
        "completed done",
    )
    engine.resume("in doubt")
    run_for(engine, "5s")
    assert where(engine, "in doubt") == "completed done"


def test_then_catch_and_the_last_lookup_come_as_after_any_last_attempt(engine, service):
    define(engine, service, "caught", retry={"within": "5m"}, catch={"any": "done"})
    define(engine, service, "asks", more={"find": lambda: "found"}, retry={"within": "5m"}, lookup="find")
    for name in "caught", "asks":
        engine.start(name, id=name)
    engine.run_until_idle()
    engine.pause_pool("api")
    run_for(engine, "1h")
    assert (where(engine, "caught"), engine.get("asks").status) == ("completed done", "running")
    engine.resume_pool("api")
    engine.run_until_idle()
    assert (engine.get("asks").steps, len(service.calls)) == ({"a": "found"}, 2)


def test_it_stands_still_for_a_visit_with_no_doubt(engine):
    define(engine, Script(RetryAfter(1), RetryAfter(1), "ok"), retry={"within": "5m"})
    engine.start("p", id="i")
    engine.run_until_idle()
    engine.pause_pool("api")
    run_for(engine, "1h")
    engine.resume_pool("api")
    run_for(engine, "2s")
    assert engine.get("i").steps == {"a": "ok"}


def test_a_transactional_probe_is_rolled_back_and_so_never_runs_out_of_time(engine, service):
    define(engine, step(lambda ctx: service(ctx), transactional=True), retry={"within": "1m"})
    engine.start_many("p", [{}] * 3)
    run_for(engine, "5m")
    service.is_down = False
    run_for(engine, "1m")
    assert (len(service.failed), engine.instances(status="completed").count()) == (13, 3)


# `at_most_once`


def test_an_at_most_once_step_is_a_probe_only_if_nothing_else_waits(engine, service):
    define(engine, payout := Script(), "payout", delivery="at_most_once")
    trip(engine, service)
    engine.start("payout")
    run_for(engine, "10m")
    assert payout.count == 0
    engine.instances(process="p").cancel()
    run_for(engine, "30s")
    assert (payout.count, pool(engine).breaker) == (1, "recovering")


def test_after_one_ends_in_doubt_no_other_is_sent_until_the_pool_is_resumed(make_engine, service):
    engine = make_engine(notify=[(messages := []).append])
    define(engine, service, delivery="at_most_once")
    engine.start_many("p", [{}] * 10)
    one_at_a_time(engine)
    engine.acknowledge(next(each.id for each in engine.run_watchdog() if each.pool))
    watch(engine, 11)
    assert (len(service.calls), engine.instances(error="OutcomeUnknown").count(), pool(engine).breaker) == (
        4,
        4,
        "halted",
    )
    text = [each for each in messages if each.kind == "pool_down"][-1].text
    assert "until the pool is resumed" in text and "Find out what that probe did" in text

    assert engine.resume_pool("api", actor="ada").breaker == "open"
    run_for(engine, "10m")
    assert (len(service.calls), pool(engine).breaker) == (5, "halted")
    service.is_down = False
    engine.resume_pool("api")
    watch(engine, 1)
    assert (engine.instances(status="completed").count(), engine.alerts(kind="pool_down")) == (5, [])


def test_other_steps_still_probe_a_halted_breaker(engine, service):
    define(engine, service, "payout", delivery="at_most_once")
    engine.start_many("payout", [{}] * 6)
    one_at_a_time(engine)
    run_for(engine, "1m")
    define(engine, service)
    engine.start("p")
    service.is_down = False
    run_for(engine, "1m")
    assert engine.instances(status="completed").count() == 3


def test_a_last_lookup_waits_out_the_outage_too(engine, service):
    def find(ctx):
        service(ctx)
        return "found"

    define(
        engine,
        service,
        more={"find": find},
        retry=False,
        lookup="find",
        pools={"api": {"breaker": {"failures": 1}}},
    )
    engine.start("p", id="i")
    run_for(engine, "10m")
    service.is_down = False
    run_for(engine, "30s")
    assert engine.get("i").steps == {"a": "found"}


# Commands


def test_a_paused_pool_begins_nothing_and_says_who_paused_it(engine, clock):
    define(engine, work := Script(), pools={"api": {"concurrency": 5}})
    paused = engine.pause_pool("api", actor="ada", note="new certificates")
    assert (paused.paused, paused.changed_by, paused.changed_at, paused.note) == (
        True,
        "ada",
        clock.now(),
        "new certificates",
    )
    engine.start_many("p", [{}] * 3, ids=[*"ijk"])
    run_for(engine, "2h")
    assert (work.count, engine.run_watchdog(), engine.pause_pool("api", actor="bob").changed_by) == (0, [], "ada")
    assert "ada paused the pool" in engine.next_actions("i").waits_for[0].text

    resumed = engine.resume_pool("api", actor="bob")
    assert (resumed.paused, resumed.changed_by, engine.run_watchdog()) == (False, "bob", [])
    engine.run_until_idle()
    assert (work.count, engine.resume_pool("api", actor="eve").changed_by) == (3, "bob")


def test_a_running_worker_hears_of_the_resume(engine):
    define(engine, Script())
    engine.pause_pool("api")
    engine.start("p", id="i")
    with engine.worker(poll="1h"):
        engine.resume_pool("api")
        assert engine.wait("i", 60).status == "completed"


def test_a_forgotten_pause_alerts_and_so_do_steps_that_nobody_takes_after_it(engine, clock):
    define(engine, Script())
    engine.pause_pool("api", actor="ada")
    engine.start("p")
    clock.advance("24h")
    [alert] = engine.run_watchdog()
    assert (alert.kind, "still paused by 'ada'" in alert.message) == ("pool_down", True)
    engine.resume_pool("api")
    clock.advance("9m")
    assert (engine.run_watchdog(), engine.alerts()) == ([], [])
    clock.advance("2m")
    assert [each.kind for each in engine.run_watchdog()] == ["unclaimed"]


def test_a_resume_closes_a_breaker_that_has_nothing_to_probe_with(engine, service):
    trip(engine, service)
    engine.run_watchdog()
    engine.instances().cancel()
    assert engine.resume_pool("api").breaker == "closed"
    assert (engine.run_watchdog(), engine.alerts()) == ([], [])


def test_a_deploy_that_removes_the_breaker_lets_the_steps_go(engine, service):
    trip(engine, service)
    service.is_down = False
    define(engine, service, pools={"api": {"concurrency": 5}})
    run_for(engine, "2s")
    assert (pool(engine).breaker, engine.instances(status="completed").count()) == (None, 3)


@pytest.mark.parametrize("command", ["pause_pool", "resume_pool"])
def test_an_unknown_pool_is_refused(engine, command):
    define(engine, Script())
    with pytest.raises(NotFound, match="there is no pool 'apy'; did you mean 'api'"):
        getattr(engine, command)("apy")
    assert [(each.name, each.changed_by) for each in engine.stats().pools] == [("api", None)]


def test_retry_now_ends_a_backoff_and_the_attempt_counts(engine, clock):
    register(
        engine,
        {"a": {"run": "work", "retry": {"attempts": 2, "delay": "1h"}, "next": "done"}},
        {"work": Script(OSError())},
    )
    engine.start("p", id="i")
    engine.run_until_idle()
    assert "retry_now" in [each.command for each in engine.next_actions("i").actions]
    with pytest.raises(VersionConflict):
        engine.retry_now("i", expected_version=1)
    assert engine.retry_now("i", actor="ada", note="it is back").wake_at is None
    with pytest.raises(InvalidTransition, match="its next attempt is due already"):
        engine.retry_now("i")
    engine.run_until_idle()
    assert triggers(engine) == "start begin retry retry_now begin fail"
    assert [(each.actor, each.note) for each in engine.audit(trigger="retry_now")] == [("ada", "it is back")]
    with pytest.raises(InvalidTransition, match="it is not waiting out a backoff"):
        engine.retry_now("i")


def test_on_a_selection_it_reaches_steps_undos_and_branches_and_skips_the_rest(engine):
    slowly = {"retry": {"delay": "1h"}}
    work, back = Script(), Script(OSError(), None)
    states = {
        "a": {"run": "first", "undo": {"run": "back", **slowly}, "on": {"go": "b", "fan": "c"}},
        "b": {"run": "work", **slowly, "next": "done"},
        "c": {"for_each": [1, 2], "do": {"run": "work", **slowly}, "next": "done"},
    }
    register(engine, states, {"first": Script(), "work": work, "back": back})
    engine.start_many("p", [{}] * 4, ids=["step", "undo", "parent", "waits"])
    engine.run_until_idle()
    work.script = [OSError()]
    engine.fire("step", "go")
    engine.fire("parent", "fan")
    engine.cancel("undo")
    engine.run_until_idle()
    work.script, everything = [None], engine.instances(branches=True)
    assert everything.retry_now(dry_run=True).changed == 4
    result = everything.retry_now()
    assert (result.changed, sorted(result.skipped), "select those" in result.skipped["parent"]) == (
        4,
        ["parent", "waits"],
        True,
    )
    engine.run_until_idle()
    assert [each.status for each in engine.instances()] == ["completed", "cancelled", "completed", "paused"]
