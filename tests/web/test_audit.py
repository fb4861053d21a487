"""The questions that auditors ask."""

from fsm_engine.runtime.accounts import acting_as
from fsm_engine.runtime.arguments import user_at_host
from tests.support.processes import Script, register
from tests.web.pages import Page, opened, shown


def test_the_log_is_filtered_by_event_step_and_labels_and_names_the_account(embedded, serve_engine):
    client = serve_engine(embedded)
    register(embedded, {"wait": {"on": {"go": "pay"}}, "pay": {"run": "pay", "next": "done"}}, {"pay": Script()})
    for id, team in ("i", "red"), ("j", "blue"):
        embedded.start("p", id=id, labels={"team": team, "size": "big"})
        with acting_as("ann"):
            embedded.fire(id, "go", actor="ann")
    embedded.run_until_idle()

    for query, expected in {
        "event=go": ["i", "j"],
        "event=go&label=team=blue&label=size=big": ["j"],
        "step=pay&label=team=red": ["i"],
    }.items():
        assert [each["instance_id"] for each in client.get(f"/api/v1/audit?{query}").json()["items"]] == expected
        page = opened(client, f"/audit?{query}")
        assert sorted(each[-1] for each in page.links if each.startswith("/instances/")) == expected
        assert len(client.get(page.link("audit.jsonl")).text.splitlines()) == len(expected)
    assert Page(client.get("/audit?label=team"), 422).faults == ["label"]

    for page in shown(client), opened(client, "/audit?instance=i"):
        assert f"ann (account {user_at_host()})" in page.text and page.text.count("account") == 1
