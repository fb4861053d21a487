"""Pausing and resuming pools, and what the other commands say of one that is held."""

import json

from fsm_engine.runtime.arguments import user_at_host
from tests.cli.held_pools import GATEWAY, halt_the_breaker, open_the_breaker, pooled, use
from tests.support.processes import Script, launch, where

BY_ACCOUNT = f"(run by the account {user_at_host()})"


def test_a_pause_holds_the_pool_and_every_view_says_who_did_it(engine, cli):
    charge = pooled(engine)
    paused = cli("pause-pool", "gateway", "--actor", "ann", "--note", "upgrade\x1b[2J")
    assert "Paused the pool gateway." in paused and "fsm resume-pool gateway" in paused
    who = rf"ann paused the pool at 2030-01-01 00:00:00 UTC (upgrade\x1b[2J {BY_ACCOUNT})."
    for printed in cli("start", "p", "--id", "i"), cli("run", "p", "--id", "i"), cli("show", "i"):
        assert who in printed and "fsm resume-pool gateway" in printed
    assert f"gateway: {who}" in cli("stats") and f"gateway: {who}" in cli("workers")
    assert "left 1 instance of p in pay: waiting for the pool gateway, which is paused" in cli(
        "worker", "--until-idle"
    )
    assert f"already paused, so nothing changed. {who}" in cli("pause-pool", "gateway", "--actor", "bob")
    assert charge.count == 0

    assert cli("resume-pool", "gateway", "--actor", "bob") == "Resumed the pool gateway.\n"
    assert "gateway: bob resumed the pool at" in cli("workers")
    assert "resume-pool" not in cli("show", "i")
    assert "neither paused nor down, so nothing changed" in cli("resume-pool", "gateway")
    engine.run_until_idle()
    assert (where(engine), use(engine).changed_by) == ("completed done", "bob")


def test_an_unknown_pool_is_refused_and_json_is_one_document(engine, cli, fsm, url):
    pooled(engine)
    for command in "pause-pool", "resume-pool":
        assert "there is no pool 'gatway'; did you mean 'gateway'" in cli(command, "gatway", code=1)
    assert use(engine).changed_at is None
    paused = fsm("pause-pool", "gateway", "--db", url, "--json", "--note", "why").json
    assert (paused["name"], paused["paused"], paused["note"]) == ("gateway", True, "why")
    assert fsm("resume-pool", "gateway", "--db", url, "--json").json["paused"] is False


def test_the_table_of_pools_has_the_limits_of_a_tenant(engine, cli):
    pooled(engine, limits=GATEWAY | {"per_tenant": {"concurrency": 5, "rate": "10/s"}})
    engine.pause_pool("gateway")
    for command in "stats", "workers":
        assert "gateway 20 5 places, 10/s closed yes 0 0" in " ".join(cli(command).split())
        assert json.loads(cli(command, "--json"))["pools"][0]["tenant_rate"] == "10/s"


def test_an_outage_is_told_of_with_the_way_out(engine, clock, cli):
    open_the_breaker(engine, clock)
    is_open = "open since 2030-01-01 00:00:00 UTC, and the next probe is due at 2030-01-01 00:00:30 UTC"
    assert is_open in cli("show", "a") and is_open in cli("workers")
    assert "waiting for the pool gateway, whose breaker is open" in cli("worker", "--until-idle")
    assert "fsm resume-pool gateway" in cli("watchdog", "--once")
    [alert] = engine.alerts()
    listed = cli("alerts", "--kind", "pool_down")
    assert "the breaker of the pool 'gateway' is open" in listed and f"fsm ack {alert.id}" in listed
    assert "acknowledged 1 alert" in cli("ack", "--kind", "pool_down")
    assert "fsm resume-pool gateway" in cli("alerts")

    cli("pause-pool", "gateway")
    assert "paused the pool" in (both := cli("workers")) and "sends no probe during the pause" in both
    assert "stays open until a probe succeeds" in cli("resume-pool", "gateway")
    engine.run_until_idle()
    assert engine.instances(status="completed").count() == 2
    assert "resume-pool" not in cli("alerts")


def test_the_advice_to_resume_a_halted_pool_names_the_risk(engine, clock, cli):
    charge = halt_the_breaker(engine, clock)
    engine.run_watchdog()
    for printed in cli("show", "next"), cli("alerts", "--kind", "pool_down"):
        assert "may send another at_most_once step" in printed
    assert "A probe ended in doubt" in cli("stats")
    cli("resume-pool", "gateway")
    engine.run_until_idle()
    assert (where(engine, "next"), charge.count) == ("completed done", 4)


def test_a_parent_is_told_of_the_pool_that_holds_its_branches(engine, cli):
    fan = {"for_each": [1, 2], "do": {"run": "work", "pool": "gateway"}, "next": "done"}
    launch(engine, {"fan": fan}, {"work": Script()}, pools={"gateway": GATEWAY})
    engine.pause_pool("gateway")
    assert "fsm resume-pool gateway" in cli("run", "p", "--id", "i")


def test_a_halted_breaker_names_its_probe_and_who_last_resumed_it(engine, clock, cli):
    halt_the_breaker(engine, clock)
    engine.run_watchdog()
    for command in ["stats"], ["workers"], ["show", "next"], ["alerts", "--kind", "pool_down"]:
        assert "the instance 'probe'" in cli(*command)
    pooled(engine, OSError(), delivery="at_most_once")
    cli("resume-pool", "gateway", "--actor", "ann", "--note", "checked")
    who = f"ann resumed the pool at 2030-01-01 00:00:30 UTC (checked {BY_ACCOUNT}). The pool's breaker has been"
    assert use(engine).breaker == "open" and who in cli("stats")
    engine.run_until_idle()
    for printed in cli("stats"), cli("workers"):
        assert who in printed and "A probe ended in doubt (the instance 'next')" in printed
