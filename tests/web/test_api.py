from decimal import Decimal
from pathlib import Path
from urllib.parse import quote

import pytest

from fsm_engine import Limits
from fsm_engine.web import create_app
from tests.support.processes import Declined, Script, launch, register, run, where
from tests.support.sql import execute

API = "/api/v1"
REVIEW = {"review": {"on": {"approve": "ship"}}, "ship": {"on": {"shipped": "done"}}}
WORK = {"work": {"run": "work", "next": "done"}}
JSON = {"Content-Type": "application/json"}


def refused(response, status, code=None):
    problem = response.json()
    assert response.headers["content-type"] == "application/problem+json"
    assert (response.status_code, problem["status"], problem.get("code")) == (status, status, code), problem
    assert problem["type"] and problem["title"]
    return problem["detail"]


def test_a_start_is_201_and_its_repeat_is_200(engine, client):
    register(engine, REVIEW, input={"amount": "decimal"})
    body = '{"id": "i", "input": {"amount": 0.12345678901234567891}, "labels": {"shop": "a"}, "actor": "till"}'
    first, again = (client.post(f"{API}/processes/p/instances", content=body, headers=JSON) for _ in range(2))

    assert (first.status_code, again.status_code) == (201, 200)
    assert first.json() == again.json() == client.get(first.headers["location"]).json()
    assert first.json()["input"] == {"amount": "0.12345678901234567891"}
    assert engine.get("i").input["amount"] == Decimal("0.12345678901234567891")
    assert [record.actor for record in engine.history("i")] == ["till"]
    other = client.post(f"{API}/processes/p/instances", json={"id": "i", "input": {"amount": 2}})
    refused(other, 409, "AlreadyExists")


def test_each_command_takes_the_names_of_the_python_call(engine, client):
    launch(engine, REVIEW, vars={"n": 1})

    def post(command, **body):
        response = client.post(f"{API}/instances/i/{command}", json=body)
        assert response.status_code == 200, response.text
        return response.json()

    assert post("send", event="shipped", key="k", ttl="1h")["outcome"] == "kept"
    assert post("send", event="shipped", key="k")["outcome"] == "duplicate"
    assert post("pause")["reason"] == "operator"
    assert post("repair", vars={"n": 2}, note="why")["vars"] == {"n": 2}
    version = post("resume")["version"]
    assert post("fire", event="approve", wait=1, expected_version=version)["status"] == "completed"
    engine.start("p", id="j")
    assert client.post(f"{API}/instances/j/cancel").json()["status"] == "cancelled"


def test_a_result_of_null_is_a_result(engine, client):
    work = Script(Declined("no"))
    run(engine, WORK, {"work": work})
    assert client.post(f"{API}/instances/i/resume", json={"result": None}).json()["status"] == "completed"
    assert work.count == 1


def test_refusals_are_problem_documents_and_change_nothing(embedded, serve):
    launch(embedded, REVIEW, given={"amount": 1}, input={"amount": "int"})
    client = serve(create_app(embedded))

    def post(path, content):
        return client.post(API + path, content=content, headers=JSON)

    assert "nobody" in refused(client.get(f"{API}/instances/nobody"), 404, "NotFound")
    refused(client.get(f"{API}/instances/nobody/history"), 404, "NotFound")
    refused(post("/processes/q/instances", "{}"), 404, "NotFound")
    refused(post("/alerts/7/acknowledge", "{}"), 404, "NotFound")
    refused(post("/bulk/cancel", '{"process": "q"}'), 404, "NotFound")
    assert "openapi.json" in refused(client.get(f"{API}/nothing"), 404)
    refused(client.delete(f"{API}/instances/i"), 405)
    too_soon = post("/instances/i/fire", '{"event": "shipped"}')
    refused(too_soon, 409, "InvalidTransition")
    assert too_soon.json()["allowed"] == ["approve"]
    refused(post("/instances/i/pause", '{"expected_version": 9}'), 409, "VersionConflict")
    refused(client.post(f"{API}/instances/i/pause", data={"note": "x"}), 415)
    for path, content, says in [
        ("/processes/p/instances", '{"input": {"amount": "x"}}', "input.amount"),
        ("/instances/i/fire", "{}", "body.event: this is required"),
        ("/instances/i/fire", '{"event": "approve", "wait": "1h"}', "at most 60s"),
        ("/instances/i/cancel", '{"udno": false}', "unknown name 'udno'; did you mean 'undo'?"),
        ("/instances/i/cancel", '{"undo": "false"}', "body.undo"),
        ("/instances/i/cancel", '{\n"undo": fals}', "line 2, column 9"),
        ("/instances/i/cancel", "[]", "must be a JSON object"),
        ("/instances/i/cancel", b"\xff", "not UTF-8"),
        ("/instances/i/cancel", '{"note": "\\ud800"}', "note"),
        ("/instances/i/cancel", "[" * 100_000, "nested too deeply"),
        ("/bulk/cancel", '{"limit": 5, "process": null}', '"all": true'),
        ("/bulk/cancel", '{"proces": "p"}', "unknown name"),
    ]:
        assert says in refused(post(path, content), 422, "InvalidInput")
    for query, says in [
        ("staus=error", "did you mean 'status'"),
        ("status=error&status=paused", "give it once"),
        ("status=eror", "'error'"),
        ("cursor=x", "cursor"),
        ("label=x", "="),
    ]:
        assert says in refused(client.get(f"{API}/instances?{query}"), 422, "InvalidInput")
    assert [each.version for each in embedded.instances()] == [1]


def test_what_is_too_large_is_413(make_engine, serve):
    engine = make_engine(limits=Limits(value_bytes=1000))
    register(engine, REVIEW)
    client, path = serve(create_app(engine)), f"{API}/processes/p/instances"

    assert "input" in refused(client.post(path, json={"input": {"x": "x" * 1001}}), 413, "InvalidInput")
    assert "body" in refused(client.post(path, json={"note": "x" * 70_000}), 413, "InvalidInput")
    in_chunks = client.post(path, content=iter([b" " * 35_000] * 2), headers=JSON)
    assert "body" in refused(in_chunks, 413, "InvalidInput")
    assert client.post(path, content="\ufeff{}\r\n", headers=JSON).status_code == 201


def test_any_valid_id_works_in_a_url(embedded, serve):
    register(embedded, REVIEW)
    client = serve(create_app(embedded))
    ids = [
        "a",
        "a/history",
        "a/pause",
        "/",
        "a%2Fb",
        "a/b",
        "100%",
        "x?y#z",
        " é ",
        "..",
        ".",
        "a\\b",
        "a+b",
        "日本",
    ]
    embedded.start_many("p", [{}] * len(ids), ids=ids)
    for id in ids:
        segment = quote(id, safe="").replace(".", "%2E")
        assert client.get(f"{API}/instances/{segment}").json()["id"] == id
        assert client.post(f"{API}/instances/{segment}/pause").json()["id"] == id
        assert [
            each["instance_id"] for each in client.get(f"{API}/instances/{segment}/history").json()["items"]
        ] == [id] * 2
        assert client.get(f"/instances/{segment}").status_code == 200


def test_lists_page_by_cursor(engine, client):
    register(engine, WORK, {"work": Script(Declined("no"))}, watchdog={"error": 0})
    for number in range(5):
        engine.start("p", id=str(number), labels={"odd": str(number % 2)})
    engine.run_until_idle()
    engine.run_watchdog()

    def every(path, field, **query):
        found, cursor = [], ""
        while cursor is not None:
            page = client.get(API + path, params={**query, "size": 2, "cursor": cursor}).json()
            assert len(page["items"]) <= 2
            found, cursor = found + [each[field] for each in page["items"]], page["next_cursor"]
        return found

    assert every("/instances", "id", status="error") == list("01234")
    assert every("/instances", "id", label="odd=0", newest_first=True) == list("420")
    assert every("/instances", "id", finished=True) == []
    assert every("/instances/0/history", "version") == [1, 2, 3]
    assert every("/instances/0/history", "version", newest_first=True) == [3, 2, 1]
    assert every("/audit", "instance_id", trigger="start", newest_first=True) == list("43210")
    assert sorted(every("/alerts", "instance_id")) == list("01234")
    assert every("/alerts", "id", open=False) == []
    assert every("/processes", "name") == ["p"]
    assert client.get(f"{API}/processes/p").json()["definition"]["initial"] == "work"
    assert client.get(f"{API}/stats").json()["by_status"]["error"] == 5
    engine.resume("1")
    engine.cancel("2")
    assert every("/instances", "id", finished=False) == list("0134")
    assert every("/instances", "id", finished=False, newest_first=True) == list("4310")
    acknowledged = client.post(f"{API}/alerts/{engine.alerts()[0].id}/acknowledge", json={"note": "on it"})
    assert acknowledged.json()["note"] == "on it"


def test_bulk_commands(engine, client):
    register(engine, REVIEW)
    for id in "abc":
        engine.start("p", id=id, labels={"first": str(id == "a")})

    def bulk(command, **body):
        result = client.post(f"{API}/bulk/{command}", json=body).json()
        return result["matched"], result["changed"]

    assert bulk("pause", process="p", dry_run=True) == (3, 3)
    assert bulk("pause", labels={"first": "True"}) == (1, 1)
    assert where(engine, "a") == "paused/operator review"
    assert bulk("resume", process="p", rate="40/s") == (3, 1)
    assert bulk("cancel", all=True, undo=False, note="closing") == (3, 3)
    assert engine.audit(trigger="cancel").count() == 3
    assert bulk("cancel", process="p") == (0, 0)


def test_openapi_lists_the_routes_that_are_promised(embedded, serve):
    """Adding a route, a parameter or a field means adding it to routes.txt; none may go."""
    document = serve(create_app(embedded)).get(f"{API}/openapi.json").json()

    def names(operation):
        body = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
        assert "$defs" not in body
        assert "application/problem+json" in operation["responses"]["4XX"]["content"]
        return sorted([*(each["name"] for each in operation.get("parameters", ())), *body.get("properties", ())])

    routes = [
        " ".join([method.upper(), path, *names(operation)])
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    ]
    assert sorted(routes) == Path(__file__).with_name("routes.txt").read_text().splitlines()


@pytest.mark.parametrize("path", ["/healthz", f"{API}/instances"])
def test_a_database_that_is_away_is_503(embedded, serve, path):
    client = serve(create_app(embedded))
    with embedded._database.engine.begin() as connection:
        for table in "fsm_alerts", "fsm_instances":
            connection.exec_driver_sql(f"ALTER TABLE {table} RENAME TO {table}_gone")
    response = client.get(path)
    assert (response.status_code, response.json()["status"]) == (503, 503)


def test_a_problem_is_named_for_the_public_error(embedded, serve):
    register(embedded, REVIEW)
    embedded.start("p", id="i")
    execute(embedded, "UPDATE fsm_instances SET format = format + 1")
    response = serve(create_app(embedded)).post(f"{API}/instances/i/pause", json={})
    execute(embedded, "UPDATE fsm_instances SET format = format - 1")
    assert (response.status_code, response.json()["code"]) == (503, "StorageError")


def test_next_actions(embedded, serve):
    register(embedded, REVIEW)
    embedded.start("p", id="a/next-actions")
    client = serve(create_app(embedded))
    found = client.get(f"{API}/instances/a%2Fnext-actions/next-actions").json()
    assert found == embedded.next_actions("a/next-actions").model_dump(mode="json")
    assert "fire" in [action["command"] for action in found["actions"]]
    assert client.get(f"{API}/instances/a%2Fnext-actions").json()["id"] == "a/next-actions"
    refused(client.get(f"{API}/instances/nobody/next-actions"), 404, "NotFound")


def test_a_revision_is_changed_after_a_dry_run(engine, client):
    launch(engine, {"old": {"on": {"go": "done"}}})
    engine.start("p", id="j")
    register(engine, {"new": {"on": {"go": "done"}}})
    one, renamed = f"{API}/instances/i/change-revision", {"states": {"old": "new"}}
    assert list(client.post(one, json={"dry_run": True}).json()["skipped"]) == ["i"]
    refused(client.post(one), 409, "InvalidTransition")
    refused(client.post(one, json=renamed | {"expected_version": 9}), 409, "VersionConflict")
    assert client.post(one, json=renamed).json()["changed"] == 1
    bulk = f"{API}/bulk/change-revision"
    assert "did you mean 'old'" in refused(client.post(bulk, json={"state": "odl"}), 404, "NotFound")
    for dry_run, state in (True, "old"), (False, "new"):
        answer = client.post(bulk, json=renamed | {"revision": 1, "to": 2, "dry_run": dry_run}).json()
        assert (answer["changed"], engine.get("j").state) == (1, state)


def test_the_live_workers_are_listed_and_an_acknowledgement_is_taken_back(engine, client):
    launch(engine, {"wait": {"on": {"go": "done"}}}, watchdog={"paused": 0})
    engine.run_until_idle()
    assert [each["revisions"] for each in client.get(f"{API}/workers").json()["items"]] == [{"p": 1}]
    alert = engine.acknowledge(engine.run_watchdog()[0].id)
    assert client.post(f"{API}/alerts/{alert.id}/unacknowledge").json()["acknowledged_by"] is None
