"""The terms of a task, worked out from the values of its instance."""

from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from fsm_engine.clock import Micros, span, to_datetime, to_micros
from fsm_engine.definition.expressions.operations import Unfit, as_duration, as_text, as_time
from fsm_engine.definition.expressions.templates import ExpressionError, as_count
from fsm_engine.definition.short_texts import is_blank, short_text_of
from fsm_engine.machine.draft import Draft
from fsm_engine.support.people import key_of
from fsm_engine.support.text import storable
from fsm_engine.values import Value

_LONGEST_TITLE = 300
_MOST_ROLES, _MOST_EXCLUDED = 100, 1_000


class Terms(NamedTuple):
    title: str
    roles: list[str]
    """Empty for anyone."""
    excluded: set[str]
    needed: dict[str, int]
    """For each of its events."""
    due: Micros | None


def terms(draft: Draft, **names: Value) -> Terms:
    """Raises ExpressionError."""
    rules, opened_at = draft.node.task, draft.progress.task.opened_at if draft.progress.task else draft.now
    assert rules is not None
    scope = draft.scope(**names | {"now": to_datetime(opened_at)})
    roles = _texts(rules.roles(scope), "roles", _MOST_ROLES) if rules.roles else []
    if rules.roles and not roles:
        raise ExpressionError("the task's `roles` are empty, so nobody could decide it")
    counts = dict.fromkeys(rules.events, 1) | rules.approvals(scope)
    needed = {event: as_count(count, f"the task's `approvals.{event}`") for event, count in counts.items()}
    return Terms(
        storable(" ".join(as_text(rules.title(scope)).split()), _LONGEST_TITLE),
        roles,
        set(map(key_of, _texts(rules.exclude(scope), "exclude", _MOST_EXCLUDED))),
        needed,
        _due(rules.due(scope), opened_at) if rules.due else None,
    )


def _texts(values: list[Value], key: str, most: int) -> list[str]:
    """An expression may give a list, or null for none."""
    flat = [each for value in values for each in (value if isinstance(value, list) else [value])]
    if len(flat) > most:
        raise ExpressionError(f"the task's `{key}` has {len(flat):,} entries; the limit is {most:,}")
    try:
        texts = [short_text_of(each, "each entry", quoting=False) for each in flat if not is_blank(each)]
    except ValueError as error:
        raise ExpressionError(f"the task's `{key}`: {error}") from None
    return list(dict.fromkeys(texts))


def _due(value: Value, opened_at: Micros) -> Micros | None:
    if value is None:
        return None
    if isinstance(value, str):
        with suppress(Unfit):
            value = as_duration(value)
    try:
        due = opened_at + span(value) if isinstance(value, timedelta) else to_micros(as_time(value))
        to_datetime(due)
    except (Unfit, OverflowError) as error:
        raise ExpressionError(f"the task's `due`: {error}") from None
    return due
