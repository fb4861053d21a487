"""Finding instances by their identifiers, and sending events to them."""

import json

import pytest

from tests.cli.pasting import pasted
from tests.support.processes import register

STATES = {"opening": {"on": {"opened": "waiting"}}, "waiting": {"on": {"paid": "done"}}}


@pytest.fixture
def accounts(engine):
    register(engine, STATES, identifiers={"customer": "=input.customer"}, labels={"town": "=input.town"})


@pytest.mark.parametrize("value", ["7", "a=b 'c' \"d\" [/b] $HOME"])
def test_find_shows_the_holder_or_says_how_to_search_the_ended(engine, cli, accounts, value):
    engine.start("p", {"customer": value}, id="first")
    engine.start("p", {"customer": "other"}, id="second")
    assert f"holds    customer={value}\n" in cli("find", "p", f"customer={value}")
    assert json.loads(cli("find", "p", f"customer={value}", "--json"))["id"] == "first"
    engine.cancel("first")
    assert f"held     customer={value}\n" in cli("show", "first")
    none = cli("find", "p", f"customer={value}", code=1)
    assert "no unfinished instance of 'p' holds customer" in none
    found = pasted(cli, none, "fsm list")
    assert "first" in found and "second" not in found


def test_mistakes_are_named(cli, accounts):
    assert "did you mean 'customer'" in cli("find", "p", "custmer=7", code=1)
    assert "such as customer=7" in cli("find", "p", "7", code=2)
    assert "--key" in cli("send-to", "p", "customer=7", "paid", code=2)
    assert "did you mean 'paid'" in cli("send-to", "p", "customer=7", "payd", "--key", "k", code=1)
    assert "JSON object" in cli("send-to", "p", "customer=7", "paid", "--key", "k", "--or-start", "null", code=1)
    assert "there is no process 'q'" in cli("early-events", "--process", "q", code=1)


def test_send_to_tells_its_outcomes_apart(engine, cli, accounts):
    def send(customer, event, *more, code=0):
        return cli("send-to", "p", f"customer={customer}", event, "--key", "k", *more, code=code)

    assert "paid: kept for up to 7d, since no instance of p holds customer '1' yet" in send(1, "paid")
    assert "paid: a duplicate" in send(1, "paid")
    assert json.loads(send(1, "paid", "--json")) == {"outcome": "duplicate", "instance": None}
    engine.start("p", {"customer": 2}, id="i")
    assert "paid: kept by i until a row takes it" in send(2, "paid")
    assert "opened: applied\ni: completed" in send(2, "opened", "--actor", "hook", "--note", "why")
    assert ("hook", "why") in [(each.actor, each.note) for each in engine.history("i")]
    assert "within the --ttl of 7d" in cli("send-to", "p", "customer=2", "paid", "--key", "late", code=1)
    assert "opened: applied" in send(3, "opened", "--or-start", '{"customer": 3}')
    assert engine.find("p", {"customer": 3}).state == "waiting"


def test_or_start_registers_the_definition(fsm, tmp_path):
    states = {**STATES, "done": {"end": "completed"}}
    definition = {"name": "p", "initial": "opening", "identifiers": {"n": "=input.n"}, "states": states}
    (tmp_path / "definitions").mkdir()
    (tmp_path / "definitions/p.json").write_text(json.dumps(definition))
    sent = fsm("send-to", "p", "n=1", "opened", "--key", "k", "--or-start", '{"n": 1}', "--json").json
    assert (sent["outcome"], sent["instance"]["state"]) == ("applied", "waiting")


def test_an_alert_leads_to_the_event_that_lapsed(engine, clock, cli, accounts):
    assert "there are no early events" in cli("early-events")
    cli("send-to", "p", "customer=short", "paid", "--key", "k", "--ttl", "1h", "--data", '{"a": "\\u009b[b]"}')
    waiting = cli("send-to", "p", "customer=long", "paid", "--key", "k")
    assert "there are no lapsed early events" in cli("early-events", "--lapsed")
    clock.advance("2h")
    [alert] = engine.run_watchdog()
    assert "short" not in (listed := pasted(cli, waiting, "fsm early-events")) and "customer=long" in listed
    assert [each["value"] for each in json.loads(cli("early-events", "--limit", "1", "--json"))] == ["short"]

    alerts = cli("alerts")
    assert "unmatched_event: p, 1 alert" in alerts and "None" not in alerts
    [_, row] = pasted(cli, alerts, "fsm early-events --process").splitlines()
    [event] = engine.early_events(lapsed=True)
    times = "2030-01-01 00:00:00 2030-01-01 01:00:00"
    assert " ".join(row.split()) == f'{event.id} p customer=short paid k lapsed {times} {{"a": "\\x9b[b]"}}'
    assert "acknowledged 1 alert" in pasted(cli, alerts, f"fsm ack {alert.id}")
    assert engine.alerts() == []


def test_the_alert_of_an_event_that_an_instance_kept_leads_to_that_instance(engine, clock, cli, accounts):
    engine.start("p", {"customer": 1}, id="i")
    engine.send_to("p", {"customer": 1}, "paid", key="k", ttl="1h")
    clock.advance("2h")
    engine.run_until_idle()
    engine.run_watchdog()
    alerts = cli("alerts")
    assert "unmatched_event: p in opening" in alerts and "fsm show i" in alerts and "early-events" not in alerts


def test_a_taken_value_leads_to_its_holder(engine, cli):
    states = {"a": {"on": {"go": {"to": "b", "set": {"ref": "same"}}}}, "b": {"on": {"end": "done"}}}
    register(engine, states, identifiers={"ref": "=vars.ref"}, vars={"ref": None})
    for id in "it's first", "second":
        engine.start("p", id=id)
        engine.fire(id, "go")
    shown = cli("show", "second")
    assert "once the holder has ended" in shown and "fsm repair second --vars" in shown
    assert "holds    ref=same" in pasted(cli, shown, "fsm show")
    assert "once the holders of their values have ended" in cli("list", "--group")
    engine.cancel("it's first")
    pasted(cli, shown, "fsm resume")
    assert engine.find("p", {"ref": "same"}).id == "second"


def test_each_gives_labels_to_all_and_names_both_sides_of_a_clash(engine, cli, accounts, tmp_path):
    def start(name, text, *more, code=0):
        (tmp_path / name).write_text(text)
        return cli("start", "p", "--each", str(tmp_path / name), *more, code=code)

    start("a.csv", "id,customer\na,1\nb,2\n", "--label", "batch=may")
    assert [each.labels for each in engine.instances()] == [{"batch": "may"}] * 2
    stored = start("b.csv", "id,customer\nc,3\nd,2\n", code=1)
    assert "b.csv, line 3" in stored and stored.endswith("is held by 'b'\n")
    twice = start("c.csv", "id,customer\nc,3\nd,4\ne,3\n", code=1)
    assert "c.csv, line 4" in twice and twice.endswith(f"held by {tmp_path / 'c.csv'}, line 2\n")
    assert start("d.jsonl", '{"customer": 5}\n{"customer": 5}\n', code=1).endswith("d.jsonl, line 1\n")
    assert "a label's name" in start("e.csv", "id,customer\nf,6\n", "--label", "=x", code=1)
    assert engine.instances().count() == 2


def test_the_table_and_the_diagram_name_them(cli, accounts):
    assert "identifier customer: =input.customer\nlabel town: =input.town\n" in cli("table", "p")
    assert 'title: "identifiers: customer, labels: town"' in cli("diagram", "p")
