"""No value escapes an erasure or a key."""

import re
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from fsm_engine.runtime.maintenance.rekeying import rekey
from fsm_engine.store.db.connect import connect
from fsm_engine.store.encryption.cipher import read_keys
from fsm_engine.store.tables import DATA, metadata
from tests.compatibility.keep_format import as_shown
from tests.records import markers
from tests.records.markers import MARK, PLACES, in_files, in_tables
from tests.support.keys import OLD
from tests.support.sql import execute

UNMARKED = {
    # These hold digests of values.
    *("fsm_identifiers.digest", "fsm_identifier_keys.digest", "fsm_early_events.digest", "fsm_frames.digest"),
    *("fsm_branch_addresses.address", "fsm_used_ids.input", "fsm_receipts.digest", "fsm_instances.parent_link"),
    # These belong to no instance, so they are encrypted and not erased.
    *("fsm_feeds.filter", "fsm_pools.note"),
    # This is planted by a test of its own.
    "fsm_debts.result",
}


def test_every_column_is_classed_as_data_or_not():
    lines = Path(__file__).with_name("not_data.txt").read_text().splitlines()[1:]
    not_data = {
        f"{table}.{name}" for table, _, names in (line.partition(":") for line in lines) for name in names.split()
    }
    columns = {str(column) for table in metadata.sorted_tables for column in table.c}
    assert columns - {*map(str, DATA)} == not_data


def test_markers_are_only_in_data_columns_and_an_erasure_removes_them_all(engine, url):
    seen = defaultdict(set)

    def look():
        for column, places in in_tables(engine).items():
            seen[column] |= places

    markers.live(engine, look)
    assert set().union(*seen.values()) == {*PLACES}
    assert {*map(str, seen)} == {*map(str, DATA)} - UNMARKED, "plant a marker in each column of data"
    assert not url.startswith("sqlite") or in_files(url) >= set().union(*in_tables(engine).values())

    engine.erase("i")
    assert in_tables(engine) == {}
    assert not url.startswith("sqlite") or in_files(url) == set()
    assert MARK not in str(as_shown(engine))


def test_with_a_key_no_marker_is_ever_stored(make_engine, url):
    engine = make_engine(keys=[OLD])

    def look():
        assert in_tables(engine) == {}
        assert not url.startswith("sqlite") or in_files(url) == set()

    markers.live(engine, look)
    assert MARK in str(as_shown(engine))
    engine.erase("i")
    look()
    assert (MARK in str(as_shown(engine)), engine.verify()) == (False, [])


def test_encrypting_a_database_leaves_no_marker_and_changes_nothing_that_is_shown(make_engine, url, clock):
    engine = make_engine()
    markers.live(engine)
    before = as_shown(engine)
    with closing(connect(url, clock, may_create=False, may_upgrade=False)) as database:
        assert rekey(database, read_keys([OLD])).damaged == 0
    keyed = make_engine(keys=[OLD])
    assert in_tables(keyed) == {}
    assert not url.startswith("sqlite") or in_files(url) == set()
    assert (as_shown(keyed), keyed.verify()) == (before, [])


def test_what_a_lookup_found_for_a_branch_and_all_digests_of_values_go_too(engine):
    markers.live(engine)
    execute(
        engine,
        f"INSERT INTO fsm_debts VALUES (99, 1, 1, 99, 'charge', '{MARK}key', 3, 'paid', '\"{MARK}result\"')",
    )
    engine.erase("i")
    assert in_tables(engine) == {}
    for table in "fsm_frames", "fsm_branch_addresses":
        assert execute(engine, f"SELECT * FROM {table}") == []
    assert not any(re.search("frames|frozen", str(row)) for row in execute(engine, "SELECT * FROM fsm_instances"))
    assert execute(engine, "SELECT digest FROM fsm_receipts") == [("",)]
