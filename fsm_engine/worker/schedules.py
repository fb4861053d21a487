"""Starting the instances of the ticks that are due. The tick moves on in the commit that starts them."""

import logging
from collections.abc import MutableMapping
from contextlib import suppress

from fsm_engine.clock import Micros, to_datetime
from fsm_engine.definition.expressions.templates import ExpressionError, compile_template
from fsm_engine.definition.public_holidays import HolidaysUnavailable
from fsm_engine.definition.schema import Schedule
from fsm_engine.errors import InvalidInput, StorageError
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.events import ticks
from fsm_engine.machine.failures import Failure
from fsm_engine.machine.lifecycle import FINAL
from fsm_engine.machine.ranking import rank
from fsm_engine.machine.table import Table
from fsm_engine.machine.triggers import Start
from fsm_engine.runtime.apply import apply
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.starts import unborn
from fsm_engine.runtime.unit_of_work import UnitOfWork
from fsm_engine.store.db.database import Collision, Locked, Transaction
from fsm_engine.store.queues import schedules
from fsm_engine.store.tables.workers import StoredSchedule
from fsm_engine.store.writes import instances
from fsm_engine.worker.rounds.writer import SetAside, fault_of_a_decision

log = logging.getLogger("fsm_engine.worker")

ACTOR = "schedule"
_MOST_SCHEDULES = 20


def start_due(catalog: Catalog, idle_timeout: float, set_aside: MutableMapping[str, object]) -> None:
    """A transaction for each schedule, so that none is long. One whose tick cannot be written is set aside."""
    for _ in range(_MOST_SCHEDULES):
        with suppress(SetAside), catalog.database.write(idle_timeout) as transaction:
            abilities = catalog.abilities()
            names = [each for each in abilities.scheduled if each not in set_aside]
            stored = schedules.claim(transaction, names, abilities.unreadable)
            if stored is None:
                return
            try:
                _see_to(catalog, transaction, stored)
            except Exception as error:
                fault = fault_of_a_decision(transaction, error)
                # Another worker may have started the same tick.
                if fault is None or isinstance(fault, Collision):
                    raise
                is_bug = not isinstance(fault, StorageError)
                log.error("a schedule of %r is set aside: %r", stored.process, fault, exc_info=is_bug)
                set_aside[f"{stored.process}/{stored.key}"] = True
                raise SetAside("its tick cannot be started") from None


def _see_to(catalog: Catalog, transaction: Transaction, stored: StoredSchedule) -> None:
    try:
        table = catalog.table(transaction, stored.process, stored.revision)
    except StorageError as error:
        catalog.pass_over(stored.process, stored.revision)
        log.warning("%s, so its schedule is left to other workers", error)
        return
    schedule = ticks.by_key(table.definition)[stored.key]
    last = stored.last_id and schedule.overlap == "skip" and instances.bare_by_id(transaction, stored.last_id)
    is_unfinished = bool(last and last.phase not in FINAL)
    place = ticks.Place(stored.next_at, stored.owed_from, stored.owed_until)
    due = ticks.due(schedule, place, transaction.now, is_last_unfinished=is_unfinished)
    if due.has_overlapped:
        log.warning("%r skips a tick, since the instance of an earlier one is unfinished", stored.process)
    ids = {ticks.instance_id(stored.process, stored.key, tick): tick for tick in due.ticks}
    taken = {each.id for each in instances.by_ids(transaction, ids)}
    unit = UnitOfWork(catalog, transaction, "unless busy")
    try:
        decisions = [_start(unit, table, schedule, id, tick) for id, tick in ids.items() if id not in taken]
    except HolidaysUnavailable as error:
        catalog.pass_over(stored.process, stored.revision)
        log.warning("the schedule of %r is left to other workers: %s", stored.process, error)
        return
    apply(transaction, decisions)
    stored.next_at, stored.owed_from, stored.owed_until = due.place
    stored.last_id = next(reversed(ids), stored.last_id)
    schedules.save(transaction, stored)


def _start(unit: UnitOfWork, table: Table, schedule: Schedule, id: str, tick: Micros) -> Decision:
    moment, failure = to_datetime(tick), None
    labels = {"schedule": schedule.cron[:255], "tick": f"{moment:%Y-%m-%dT%H:%M:%SZ}"}
    try:
        given = compile_template(schedule.input)({"now": moment, **table.calendar})
        input = table.input.validate(given, "input", table.limits, quoting=False)
        rank(table, snapshot := unborn(table, id, input, labels, unit.transaction.now), quoting=False)
    except (ExpressionError, InvalidInput) as error:
        # There is no caller to refuse, so the instance starts in error, where the watchdog sees it.
        snapshot = unborn(table, id, {}, labels, unit.transaction.now)
        failure = Failure.named(type(error).__name__, str(error))
    try:
        return unit.decide(snapshot, Start(failure=failure, has_caller=False, actor=ACTOR))
    except Locked:
        return unit.decide(snapshot, Start(has_caller=False, goes_no_further=True, actor=ACTOR))
