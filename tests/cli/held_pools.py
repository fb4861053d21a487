"""A process whose one step is in the pool "gateway", and the ways in which that pool comes to be held."""

from tests.support.processes import Script, register

GATEWAY = {"concurrency": 20, "per_tenant": {"concurrency": 5}, "breaker": {"failures": 2, "probe": "30s"}}


def pooled(engine, *script, pool="gateway", limits=GATEWAY, **options):
    """Returns its step."""
    charge = Script(*script)
    states = {"pay": {"run": "charge", "pool": pool, "next": "done", **options}}
    register(engine, states, {"charge": charge}, pools={pool: limits})
    return charge


def open_the_breaker(engine, clock, **options):
    """Leaves the instances "a" and "b" waiting for the pool. The service is back for the next call."""
    charge = pooled(engine, OSError("refused"), OSError("refused"), None, **options)
    engine.start_many("p", [{}, {}], ids=["a", "b"])
    engine.run_until_idle()
    clock.advance("5s")
    assert (use(engine).breaker, use(engine).waiting) == ("open", 2)
    return charge


def halt_the_breaker(engine, clock):
    """Three `at_most_once` steps end in doubt, the last as a probe. The instance "next" waits."""
    charge = pooled(engine, OSError(), OSError(), OSError(), None, delivery="at_most_once")
    engine.start_many("p", [{}, {}])
    engine.run_until_idle()
    engine.start_many("p", [{}, {}], ids=["probe", "next"])
    clock.advance("30s")
    engine.run_until_idle()
    assert (use(engine).breaker, charge.count) == ("halted", 3)
    return charge


def use(engine):
    [pool] = engine.stats().pools
    return pool


def backing_off(engine, *ids, saves=None, **top):
    """Each has failed once, and is next due in an hour. With `saves`, each attempt first saves what it returns."""

    def work(ctx):
        if saves:
            ctx.save_progress(saves(ctx))
        raise OSError("later")

    retry = {"delay": "1h", "max_delay": "1h"}
    register(engine, {"work": {"run": "work", "retry": retry, "next": "done"}}, {"work": work}, **top)
    for id in ids:
        engine.start("p", {"shop": id}, id=id)
    engine.run_until_idle()
