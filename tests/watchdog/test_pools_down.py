"""What is said of a pool that is down."""

from tests.cli.held_pools import halt_the_breaker, open_the_breaker, pooled, use


def of_pools(messages):
    return [each.text for each in messages if each.kind == "pool_down"]


def test_the_titles_name_the_pool(engine, clock, messages):
    open_the_breaker(engine, clock)
    engine.run_watchdog()
    engine.resume_pool("gateway")
    engine.run_until_idle()
    engine.run_watchdog()
    titles = [text.partition("\n")[0] for text in of_pools(messages)]
    assert titles == ["Stuck: the pool 'gateway' is down", "Recovered: the pool 'gateway' is no longer down"]


def test_pools_that_share_a_message_are_both_named(engine, clock, messages):
    for pool in "old", "new":
        pooled(engine, OSError(), pool=pool)
        engine.start_many("p", [{}, {}])
        engine.run_until_idle()
    engine.run_watchdog()
    [text] = of_pools(messages)
    assert text.startswith("Stuck: the pools 'old', 'new' are down\n")


def test_each_probe_in_doubt_is_told_of_once(engine, clock, messages):
    def halt_again():
        """No pass of the watchdog sees the breaker in between."""
        engine.acknowledge(engine.alerts(kind="pool_down")[0].id)
        engine.resume_pool("gateway")
        engine.run_until_idle()
        assert (use(engine).breaker, use(engine).probe_in_doubt) == ("halted", id)
        for _ in range(2):
            engine.run_watchdog()
            clock.advance("11m")

    halt_the_breaker(engine, clock)
    engine.run_watchdog()
    engine.cancel("next")
    pooled(engine, OSError(), delivery="at_most_once")
    id = engine.start("p", id="it's {pool}").id
    halt_again()
    engine.resume(id, force=True)
    halt_again()
    for text, probe in zip(of_pools(messages), ["probe", id, id], strict=True):
        assert f"the instance {probe!r} at 'pay'" in text and "Find out what that probe did" in text
