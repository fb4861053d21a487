"""Whatever reads many instances, records or events holds only a few of them at a time if they are large."""

import pytest

from fsm_engine import PermanentError, admin
from fsm_engine.limits import BATCH_BYTES, MIB
from fsm_engine.runtime import starts
from fsm_engine.web import create_app
from tests.cli.conftest import database, fsm  # noqa: F401
from tests.support.costs import record_load
from tests.support.monitor import client_of
from tests.support.processes import register
from tests.support.sql import execute

COUNT, ROWS = 20, 16_384
LARGE = {"rows": [f"{number:061}" for number in range(ROWS)]}
"""A little over a MiB, so four make a page."""
IDS = [f"i{number}" for number in range(COUNT)]
WAITS = {"wait": {"on": {"note": "wait", "go": "last"}}, "last": {"on": {"later": "done"}}}
FAN = {"fan": {"for_each": "=input.items", "do": {"run": "work"}, "next": "done"}}


@pytest.fixture
def bounded(engine, monkeypatch):
    """Gives what `read` does, and fails if it reads or holds much more than a page."""

    def check(read, *arguments, most_bytes=BATCH_BYTES + MIB + MIB // 2):
        with monkeypatch.context() as patch:
            load = record_load(engine, patch)
            answer = read(*arguments)
        assert 0 < load.most_bytes < most_bytes
        # The page before is let go of only once the next has been read.
        assert load.most_objects < 14 * ROWS
        return answer

    return check


@pytest.fixture
def inputs(engine):
    register(engine, WAITS)
    engine.start_many("p", [LARGE] * COUNT, ids=IDS)


@pytest.fixture
def events(engine):
    """They are kept, so each is in the mailbox and in the log."""
    register(engine, WAITS)
    engine.start("p", id="i")
    for _ in range(COUNT):
        engine.send("i", "later", LARGE)


@pytest.fixture
def branches(engine):
    """They wait for a worker that has their step."""
    register(engine, FAN, {"work": lambda: None})
    engine.start("p", {"items": list(range(COUNT))}, id="i")
    with_large_items = "UPDATE fsm_values SET value = :text WHERE name = 'item'"
    execute(engine, with_large_items, text=str(LARGE).replace("'", '"').replace(" ", ""))


def pages(query, **options):
    cursor = None
    while True:
        page = query.page(cursor=cursor, **options)
        yield page.items
        if not (cursor := page.next_cursor):
            return


def test_pages_of_instances_are_shorter_and_miss_none(engine, inputs, bounded):
    def ids(query, **options):
        return [[each.id for each in page if each.input == LARGE] for page in pages(query, **options)]

    assert bounded(ids, engine.instances()) == [IDS[first : first + 4] for first in range(0, COUNT, 4)]
    assert ids(engine.instances(limit=6), newest_first=True) == [IDS[:-5:-1], IDS[-5:-7:-1]]


def test_pages_of_records_are_shorter_and_miss_none(engine, events, bounded):
    def versions(query, **options):
        return [record.version for page in pages(query, **options) for record in page]

    every = list(range(1, COUNT + 2))
    assert bounded(versions, engine.audit()) == every
    assert bounded(lambda: versions(engine.audit(instance="i"), newest_first=True)) == every[::-1]
    assert bounded(lambda: [record.version for record in engine.audit(limit=COUNT + 1).follow()]) == every


def test_tracebacks_and_notes_count_toward_a_page(engine, clock, bounded):
    def fail():
        raise PermanentError("down")

    register(engine, {"work": {"run": "work", "next": "done"}}, {"work": fail})
    engine.start_many("p", [{}] * 450)
    engine.run_until_idle()
    execute(engine, "UPDATE fsm_instances SET progress = replace(progress, 'down', :long)", long="x" * 8_000)
    admin.alerts.acknowledge_all(
        engine, [each.id for each in engine.run_watchdog()], actor=None, note="n" * 10_000
    )
    for query in engine.instances(), admin.alerts.query(engine):
        sizes = bounded(lambda query: [len(page) for page in pages(query, size=1000)], query)
        assert sum(sizes) == 450 > sizes[0]


def test_commands_in_bulk_checks_and_pruning(engine, inputs, bounded):
    register(engine, WAITS | {"last": {"on": {"later": "done", "note": "last"}}})
    every = engine.instances()
    assert bounded(lambda: every.pause(dry_run=True)).changed == COUNT
    previewed = {each.uid: each.seen for each in bounded(admin.selections.preview, every)[1:]}
    assert bounded(admin.selections.as_previewed(every, previewed, {}).pause).changed == COUNT - 1
    assert bounded(engine.instances(limit=7).change_revision).changed == 7
    assert bounded(engine.verify) == bounded(admin.processes.stranded_by_own_code, engine) == []
    assert bounded(every.cancel).changed == COUNT
    assert bounded(engine.prune, 0) == COUNT
    repeats = [starts.Request(LARGE, id, is_met_by_used_id=True) for id in IDS]
    assert admin.commands.start_all(engine, "p", repeats, lambda _: None, actor=None, note=None).old == COUNT


def test_a_log_is_replayed_and_verified_a_part_at_a_time(engine, events, bounded):
    assert bounded(engine.context_at, "i", COUNT)["input"] == {}
    assert bounded(engine.verify) == []


def test_a_command_in_bulk_reads_the_data_of_a_kept_event_only_if_a_rule_does(engine, events, bounded):
    take = {"when": "len(event.data.rows) > 1", "set": {"last": "=event.data.rows[-1]"}, "to": "done"}
    register(engine, WAITS | {"last": {"on": {"later": take}}})
    assert bounded(lambda: engine.instances().cancel(dry_run=True)).changed == 1
    assert bounded(lambda: engine.instances().change_revision(states={"wait": "last"})).changed == 1
    assert engine.get("i").vars == {"last": LARGE["rows"][-1]}


def test_checkpoints_are_verified_a_part_at_a_time(engine, bounded):
    again = [{"when": f"vars.n < {COUNT}", "set": {"n": "=vars.n + 1"}, "to": "work"}, {"to": "done"}]
    register(engine, {"work": {"run": "work", "next": again}}, {"work": lambda: LARGE}, vars={"n": 1})
    engine.start("p", id="i")
    engine.run_until_idle()
    assert len(engine.checkpoints("i")) == COUNT
    assert bounded(engine.verify) == []


def test_commands_reach_large_branches_a_few_at_a_time(engine, branches, bounded):
    bounded(engine.pause, "i")
    register(engine, FAN, description="The second revision.")
    assert bounded(engine.instances().change_revision).changed == 1
    moved = engine.instances(parent="i", reason="operator", revision=2)
    assert [each.item == LARGE for each in moved] == [True] * COUNT


def test_lists_that_show_no_values_read_none(engine, inputs, bounded, fsm, database):  # noqa: F811
    with client_of(create_app(engine)) as client:
        client.get("/instances")
        page = bounded(client.get, "/instances", most_bytes=MIB).text
    assert all(f"/instances/{id}" in page for id in IDS)
    assert len(bounded(fsm, "list", most_bytes=MIB).out.splitlines()) == COUNT + 1


def test_an_instances_page_shows_fewer_records_and_events(engine, events, bounded):
    with client_of(create_app(engine)) as client:
        client.get("/instances")
        page = bounded(client.get, "/instances/i").text
    assert f"up_to={COUNT - 3}#timeline" in page and "these are the oldest" in page


def test_a_tree_is_shown_a_few_branches_at_a_time(engine, branches, bounded):
    with client_of(create_app(engine)) as client:
        client.get("/instances")
        page = bounded(client.get, "/instances/i").text
    assert page.count("{&#34;rows&#34;") == 4 and "cursor=" in page
