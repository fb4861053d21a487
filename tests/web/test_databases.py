"""The Monitor on a database that is encrypted, and on one that a copy has locked."""

from fsm_engine.runtime.maintenance import copying
from fsm_engine.web import Caller, create_app
from tests.support.keys import OLD
from tests.support.processes import launch, register
from tests.web import claims
from tests.web.pages import opened, shown

API = "/api/v1"


def test_searches_the_inbox_receipts_and_feeds_work_on_an_encrypted_database(make_engine, serve):
    engine = make_engine(keys=[OLD])
    client = serve(create_app(engine, authenticate=claims.who))
    client.headers.update(claims.by("chief"))
    register(engine, {"wait": {"on": {"go": "done"}}}, tenant="=input.shop")
    for id in "ij":
        engine.start("p", {"shop": f"shop-{id}"}, id=id, labels={"team": f"team-{id}"})

    for path in "/instances?q=team=team-i", "/instances?tenant=shop-i", "/audit?label=team=team-i":
        assert {each for each in opened(client, path).links if each.startswith("/instances/")} == {"/instances/i"}
    polled = client.post(f"{API}/feeds/f/poll", json={"labels": {"team": "team-j"}}).json()
    assert {each["instance_id"] for each in polled["records"]} == {"j"}
    assert "label: team=team-j" in opened(client, "/feeds").text
    outcome = opened(client, "/bulk/pause?tenant=shop-j").send(client)
    assert "Paused 1 instance" in outcome.text and "tenant: shop-j" in outcome.text

    claims.define(engine)
    claims.start(engine)
    assert "Claim c" in opened(client, "/inbox").text
    task = opened(client, "/inbox/c")
    answers = [task.send(client, command="fire/approved", note=note).text for note in ("a", "a", "b")]
    assert all("for “Claim c”, 1 of 2" in each for each in answers)
    assert ["had been sent before" in each for each in answers] == [False, False, True]


def test_a_database_that_has_been_copied_is_shown_and_refuses_every_command(engine, client, serve, tmp_path):
    launch(engine, {"wait": {"on": {"go": "done"}}})
    client.post(f"{API}/feeds/f/poll", json={"trigger": "event"})
    engine.start("p", id="ended"), engine.fire("ended", "go")
    assert "can only be read" not in opened(client, "/").text
    copying.copy(engine._database, f"sqlite:///{tmp_path}/copy.db")

    assert [client.get(path).status_code for path in ("/", "/feeds", "/alerts", "/metrics")] == [200] * 4
    assert "has been copied, and can only be read" in (page := shown(client)).text and "copy.db" in page.text
    for caller in Caller("viewer", rights="read"), Caller("team", rights="operate", processes="p"):
        page = shown(serve(create_app(engine, authenticate=lambda request, caller=caller: caller)))
        assert "can only be read" in page.text and "copy.db" not in page.html
    for page, fields in (shown(client), {"command": "pause"}), (opened(client, "/erase/ended"), {}):
        assert "<code>fsm copy</code> has locked this database" in page.send(client, 503, **fields).html
    for path, body in {
        "instances/i/fire": {"event": "go"},
        "instances/ended/erase": {},
        "feeds/f/poll": {"trigger": "event"},
        "feeds/f/drop": {},
    }.items():
        refusal = client.post(f"{API}/{path}", json=body)
        assert (refusal.status_code, "`fsm copy` has locked" in refusal.text) == (503, True), path
