"""Labels and identifiers: what an instance is found by. Both follow its values.

Theory of operation. Whenever the values have changed, the expressions are worked out again: before the next move,
and at the end of any decision that made no move. One that reads something which is not there yet has no value.

A new value of an identifier is taken under that value's lock, which `send_to` also needs in order to keep an event
for it. So the event either finds its holder, or is found here and put in the mailbox. A value that another
instance holds is an error. An instance that cannot fail just now, because it is held or is being cancelled, goes
without, and tries again before its next move.
"""

import hashlib
from collections.abc import Iterator, Mapping

from fsm_engine.definition.expressions.templates import ExpressionError, MissingValue, Scope, Template
from fsm_engine.definition.short_texts import is_blank, short_text_of
from fsm_engine.errors import AlreadyExists, FsmError, InvalidInput
from fsm_engine.machine.branches import orders
from fsm_engine.machine.branches.tree import Order
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.draft import ENGINE, Draft
from fsm_engine.machine.events import mailbox
from fsm_engine.machine.failures import Halt
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.lifecycle import FINAL
from fsm_engine.machine.reader import Arrivals, Early, Reader
from fsm_engine.machine.table import Table
from fsm_engine.machine.triggers import BaseTrigger, Repair, Revise, Start
from fsm_engine.values import Value

IDENTIFIER_TAKEN = "IdentifierTaken"


class UnfitValue(InvalidInput):
    """It cannot be a label or an identifier."""


def digest_of(process: str, name: str, value: str) -> str:
    return hashlib.sha256(f"{process}/{name}/{value}".encode()).hexdigest()[:32]


def before_a_move(draft: Draft) -> None:
    """Raises Halt, or refuses a start."""
    if (not draft.is_indexed or draft.progress.must_index) and (faults := _update(draft)):
        kind = IDENTIFIER_TAKEN if isinstance(faults[0], AlreadyExists) else "ExpressionError"
        raise Halt.named(kind, str(faults[0]))


def put_off(draft: Draft) -> None:
    """Until its next move."""
    if draft.table.is_indexed and not draft.is_indexed:
        draft.is_indexed = draft.progress.must_index = True


def digests_at_the_start(table: Table, new: Snapshot, reader: Reader) -> list[str]:
    """Of the values that its input alone gives."""
    scope = Draft(table, new, BaseTrigger(actor=ENGINE), new.created_at, reader, Arrivals()).scope()
    values = _computed(table.identifiers, scope, "identifier")
    return [digest_of(table.process, name, value) for name, value in values if isinstance(value, str)]


def after_a_repair(draft: Draft, before: Scope) -> None:
    """Raises AlreadyExists or InvalidInput, unless the fault was there before: the repair may be about another."""

    def values(scope: Scope) -> list[str]:
        return [str(value) for _, value in _computed(draft.table.identifiers, scope, "identifier")]

    if draft.progress.setup != "lacks input" and draft.table.is_indexed:
        faults = _update(draft)
        if faults and values(before) != values(draft.scope()):
            raise faults[0]


def after_a_change_of_revision(draft: Draft, old: Table) -> None:
    """Raises AlreadyExists or InvalidInput."""
    instance, table = draft.instance, draft.table
    if dropped := instance.labels.keys() & old.labels.keys() - table.labels.keys():
        instance.labels = {name: text for name, text in instance.labels.items() if name not in dropped}
    is_indexed = draft.progress.setup != "lacks input" and (table.is_indexed or old.is_indexed)
    if is_indexed and (faults := _update(draft)):
        raise faults[0]


def if_possible(draft: Draft) -> None:
    if not draft.is_indexed and draft.progress.setup != "lacks input" and not draft.instance.damage:
        _update(draft)


def at_the_end(draft: Draft) -> None:
    if_possible(draft)
    if draft.phase in FINAL and draft.decision.before.phase not in FINAL and draft.table.identifiers:
        draft.decision.frees_identifiers, draft.progress.must_index = True, False


def holders_after(decision: Decision, *, with_freed: bool) -> dict[str, str | None]:
    """For the later decisions of its transaction. What is freed is free only if this one is written with them."""
    after, has_ended = decision.after, decision.frees_identifiers
    found = {digest: None if has_ended else after.id for digest, is_held in decision.holdings.items() if is_held}
    if with_freed:
        found |= {digest: None for digest, is_held in decision.holdings.items() if not is_held}
        found |= {digest_of(after.process, *each): None for each in after.identifiers.items() if has_ended}
    return found


def _update(draft: Draft) -> list[FsmError]:
    """Returns why some identifiers are not held. The caller of a start is told at once, and of labels too."""
    # What an early event has brought about is not the caller's doing.
    has_caller = isinstance(draft.trigger, Start) and draft.trigger.has_caller
    is_refusable = has_caller and not draft.decision.early_events_taken
    scope, faults = draft.scope(), list[FsmError]()
    _label(draft, scope, faults if is_refusable else None)
    held, wanted = draft.instance.identifiers, {}
    for name, value in _computed(draft.table.identifiers, scope, "identifier"):
        if isinstance(value, InvalidInput):
            faults.append(value)
        elif value is not None:
            wanted[name] = value
    if wanted != held:
        _hold(draft, wanted, faults)
    if faults and is_refusable:
        raise faults[0]
    draft.is_indexed, draft.progress.must_index = True, bool(faults)
    return faults


def _computed(
    templates: Mapping[str, Template], scope: Scope, what: str
) -> Iterator[tuple[str, str | InvalidInput | None]]:
    for name, template in templates.items():
        try:
            value = template(scope)
            value = str(value).lower() if what == "label" and isinstance(value, bool) else value
            yield name, None if is_blank(value) else short_text_of(value, "it", quoting=False)
        except MissingValue:
            yield name, None
        except (ExpressionError, ValueError) as error:
            yield name, UnfitValue(f"cannot work out the {what} {name!r}: {error}")


def _label(draft: Draft, scope: Scope, faults: list[FsmError] | None) -> None:
    """A label stops no instance. If there is no caller to refuse, the log says why it is missing."""
    instance, labels, unfit = draft.instance, dict(draft.instance.labels), {}
    given = draft.decision.before.labels
    for name, value in _computed(draft.table.labels, scope, "label"):
        if isinstance(value, str):
            labels[name] = value
        else:
            labels.pop(name, None)
        if faults is not None and name in given and given[name] != labels.get(name):
            faults.append(InvalidInput(f"labels.{name}: {instance.process!r} computes this label itself"))
        elif faults is not None and isinstance(value, InvalidInput):
            faults.append(value)
        elif isinstance(value, InvalidInput):
            unfit[name] = str(value)
    if labels != instance.labels:
        instance.labels = labels
    if unfit:
        _note(draft, "unfit_labels", unfit)


def _hold(draft: Draft, wanted: dict[str, str], faults: list[FsmError]) -> None:
    instance, holdings, early = draft.instance, dict(draft.decision.holdings), list[Early]()
    held = instance.identifiers
    for name, value in list(wanted.items()):
        if held.get(name) == value:
            continue
        digest = digest_of(instance.process, name, value)
        if isinstance(found := [] if digest in holdings else _holder(draft, digest), str):
            faults.append(AlreadyExists(f"the value of the identifier {name!r} is held by {found!r}", found))
            del wanted[name]
        else:
            holdings[digest] = True
            early += found
    if wanted == held:
        return
    gone = {name: value for name, value in held.items() if wanted.get(name) != value}
    freed = [digest_of(instance.process, *each) for each in gone.items()]
    holdings |= dict.fromkeys(freed, False)
    instance.identifiers, draft.decision.holdings = wanted, holdings
    _note(draft, "identifiers", dict.fromkeys(gone) | dict(sorted(wanted.items() - held.items())))
    if isinstance(draft.trigger, Repair):
        mailbox.drop_misdirected(draft, gone)
    elif not isinstance(draft.trigger, Revise):
        draft.decision.outgrown = [*draft.decision.outgrown, *freed]
    # One that has ended takes no more records. Those events lapse, and a person hears of them.
    if early and draft.phase not in FINAL:
        _take_in(draft, sorted(early, key=lambda each: each.id))


def _holder(draft: Draft, digest: str) -> str | list[Early]:
    """The id of the holder, or else the events that wait for one."""
    known = draft.arrivals.holders
    return (known[digest] or []) if digest in known else draft.reader.holder(digest)


def _take_in(draft: Draft, early: list[Early]) -> None:
    decision, uid = draft.decision, draft.instance.uid
    decision.early_events_taken = [*decision.early_events_taken, *(each.id for each in early)]
    keys, events, duplicates = dict.fromkeys(decision.event_keys), [], {}
    for _, key, event in early:
        if (event.name, key) in keys or (uid and draft.reader.has_event_key(uid, event.name, key)):
            duplicates[key] = mailbox.shown(event)
        else:
            keys[event.name, key] = None
            events.append(event)
    if duplicates:
        _note(draft, "duplicates", duplicates)
    draft.record_attempt()
    decision.event_keys = list(keys)
    mailbox.add(draft, events)
    orders.give(draft, Order("look", ENGINE))


def _note(draft: Draft, key: str, changes: Mapping[str, Value]) -> None:
    """On the record of what has changed the values."""
    if not draft.unrecorded:
        draft.annotate()
    detail = draft.unrecorded or draft.open_record.detail
    detail[key] = {**detail.get(key, {}), **changes}
