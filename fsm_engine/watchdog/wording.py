"""What alerts and notifications say. Users' text is quoted, so that it cannot pass for ours."""

import ast
import re
import shlex

from fsm_engine.clock import Micros, show_moment
from fsm_engine.machine.branches.tree import COUNTED
from fsm_engine.machine.commands.cancel_stages import Pending
from fsm_engine.machine.events import ticks
from fsm_engine.machine.failures import BRANCH_CANCELLED, OUTCOME_UNKNOWN, masked_message
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.lifecycle import CHILDREN, HELD, WAITING
from fsm_engine.machine.steps.breaker import Down, Halted
from fsm_engine.machine.steps.lanes import named
from fsm_engine.machine.steps.notices import WITH_RESULT
from fsm_engine.machine.table import Table
from fsm_engine.models import ABOUT_FEEDS, ABOUT_THE_PAST, AlertKind, Notification
from fsm_engine.narration import effects
from fsm_engine.narration.phrases import counted
from fsm_engine.store.alerts.outbox import Facts, Topic
from fsm_engine.store.feeds.backlog import Head
from fsm_engine.store.feeds.feeds import StoredFeed
from fsm_engine.support import links
from fsm_engine.support.text import listing

IS_HALTED = "no other is sent until the pool is resumed"
_IDS_IN_TEXT = 5
_SHORT_QUOTE = 160
_QUOTED_MESSAGE = re.compile(r"""^(Why: .*?: )((['"])(?>(?!\3)[^\\\n]|\\.)*+\3)$""", re.MULTILINE)
_CONDITIONS = {
    AlertKind.PAUSED: "paused or overdue",
    AlertKind.ERROR: "in error",
    AlertKind.RETRYING: "retrying",
    AlertKind.UNCLAIMED: "waiting for a worker",
    AlertKind.MISSED_TICK: "overdue",
    AlertKind.POOL_DOWN: "down",
    AlertKind.UNKNOWN_OUTCOME: "left with an unknown outcome",
    AlertKind.NOT_UNDONE: "left with a step that nothing undoes",
    AlertKind.LATE_SUCCESS: "left with a step that succeeded too late",
    AlertKind.UNMATCHED_EVENT: "kept in vain",
    AlertKind.FEED_BEHIND: "behind",
    AlertKind.FEED_GAP: "missing records",
}
_NOUNS = {
    AlertKind.UNMATCHED_EVENT: "event",
    AlertKind.POOL_DOWN: "pool",
    AlertKind.MISSED_TICK: "schedule",
    **dict.fromkeys(ABOUT_FEEDS, "feed"),
}
_REMEDIES = {
    AlertKind.PAUSED: "Use fsm fire ID EVENT, or lift the holds: fsm resume {these} --reason operator",
    AlertKind.ERROR: "Once the cause is gone: fsm resume {these}",
    AlertKind.RETRYING: "They go on once the cause is gone. To hold them meanwhile: fsm pause {these}",
    AlertKind.UNCLAIMED: "Start a worker that has these steps, or add one: fsm worker",
    AlertKind.MISSED_TICK: "Start a worker that has this definition: fsm worker",
    AlertKind.POOL_DOWN: "Its steps wait, and use up no attempts. To let them try now: fsm resume-pool {pool}",
    AlertKind.FEED_BEHIND: "Start its reader or mend its handler. To see it, skip a record or drop it: fsm feeds",
    **effects.ADVICE,
}
_UNDECIDED = "nobody has decided its task"
_NONE_OPEN = "No alert of this cause is open now."
_ASK_FIRST = "Find out whether it happened. If so: fsm resume ID --result JSON. If not: fsm resume ID --force"
_AFTER_A_HALT = (
    "Find out what that probe did, and that the service is back. To send the next: fsm resume-pool {pool}"
)
_SPECIAL_REMEDIES = {
    OUTCOME_UNKNOWN: _ASK_FIRST,
    "InvalidResult": _ASK_FIRST,
    BRANCH_CANCELLED: "To start the branch anew: fsm resume ID --force. To give up: fsm cancel ID",
}


def why(kind: AlertKind, table: Table | None, instance: Snapshot) -> str:
    """An alert's message."""
    progress, work = instance.progress, instance.progress.work
    node = table.nodes.get(work.state if work else instance.state) if table else None
    policy = node and (node.undo if work and work.kind == "undo" else node.run)
    step = policy.step if policy else "its step"
    if work and work.origin:
        step = work.origin.step or "the lookup"
    join = progress.join
    if kind is AlertKind.ERROR and progress.error:
        what = f"the undo {step} failed with " if work and work.kind == "undo" else ""
        if join and progress.error.branch:
            what = f"{'an undo of ' * join.is_closing}its branch {progress.error.branch!r} failed with "
        message = masked_message(progress.error.type, progress.error.message)
        return f"{what}{_printable(progress.error.type)}: {message[:300]!r}"
    if kind is AlertKind.ERROR:
        return "what is stored of it is damaged; run fsm verify"
    if kind is AlertKind.RETRYING and work:
        return (
            f"{step} has had {counted(work.attempt, 'attempt')}; the last error was {_printable(work.last_error)}"
        )
    if kind is AlertKind.UNCLAIMED:
        if instance.lease:
            return f"the worker that ran {step} is gone, and no other has taken over"
        if progress.decide_again:
            return "no worker has seen to its branches"
        names = node.arguments if node and not (work and work.origin) else ()
        call = f"the step {step}" + (f", with the arguments {listing(names)}" if names else "")
        if external := instance.lane and named(instance.lane).external_step:
            call = f"the external step {external}"
        if instance.pool:
            return f"no place in the pool {instance.pool!r} has come free, or no worker has taken {call}"
        return f"no worker has taken {call}" if instance.ready_at else "no worker has fired its timer"
    if isinstance(progress.cancel, Pending):
        return f"a cancel by {progress.cancel.actor!r} is pending, since this state is not cancellable"
    if instance.phase is HELD:
        return "held by an operator"
    if progress.task and progress.task.due is not None:
        return f"{_UNDECIDED}, which is due at {show_moment(progress.task.due)}"
    if instance.phase is WAITING and node and node.events:
        return f"waiting for an event: {listing(node.events)}"
    if instance.phase is CHILDREN and join:
        return f"waiting for its branches: {join.count(COUNTED):,} of {join.needed:,} have completed"
    return "in this state for longer than it should be"


def why_missed(table: Table | None, key: str) -> str:
    schedule = ticks.by_key(table.definition).get(key) if table else None
    if schedule is None:
        return "no worker can start its tick, since its stored definition is missing or damaged"
    return f"no worker has started the tick of {schedule.cron!r} ({schedule.timezone})"


def why_unmatched(id: int, event: str, identifier: str) -> str:
    """The value is users' data, and is not sent out."""
    return (
        f"no instance came to hold the {identifier!r} of the event {event!r}; `fsm early-events` lists it as {id}"
    )


def why_down(pool: str, stage: Down) -> str:
    why = f"the breaker of the pool {pool!r} is open, after a run of failures with {_printable(stage.cause.error)}"
    if isinstance(stage, Halted):
        probe = f"an `at_most_once` probe, the instance {stage.doubt.id!r} at {stage.doubt.state!r}"
        why += f"; {probe}, ended in doubt at {show_moment(stage.doubt.at)}, so {IS_HALTED}"
    return why


def why_behind(feed: StoredFeed, head: Head, now: Micros) -> str:
    """The handler's message may quote users' data, and is not sent out."""
    if feed.error_type:
        record = f"version {head.version} of {head.instance_id!r}"
        return f"the handler of the feed {feed.name!r} fails on {record} with {_printable(feed.error_type)}"
    reader = "a reader that does not keep up" if feed.leased_until > now else "no reader"
    return f"the feed {feed.name!r} has {reader}"


def why_gap(name: str, missed: int) -> str:
    return f"after seven days, retention deleted {counted(missed, 'record')} that the feed {name!r} had not read"


def notification_text(topic: Topic, facts: Facts, public_url: str) -> str:
    """The first line is the title."""
    kind, (noun, condition) = AlertKind(topic.kind), _described(topic)
    subject = f"{counted(facts.stuck, noun)} of {topic.process!r}"
    if facts.names:
        subject = _those_named_are(noun, facts.names)
    shown = facts.ids[:_IDS_IN_TEXT]
    more = f" and {facts.stuck - len(shown):,} more" if facts.stuck > len(shown) else ""
    which = [f"Which: {', '.join(map(repr, shown))}{more}"] if shown else []
    if topic.is_recovery:
        rest = f"Still open: {facts.still_open:,}" if facts.still_open else _NONE_OPEN
        if facts.in_error:
            again = f"Now in error: {facts.in_error:,}. They alert anew once they are past the threshold."
            return "\n".join([f"Not all recovered: {subject} that were {condition}", *which, again, rest])
        return "\n".join([f"Recovered: {subject} no longer {condition}", *which, rest])
    where = f"--process {shlex.quote(topic.process)} --state {shlex.quote(topic.state)} " if topic.process else ""
    these = f"{where}--alert {kind}"
    has_type = kind in (AlertKind.ERROR, AlertKind.RETRYING)
    of_type = f" --error {shlex.quote(_printable(topic.error_type))}" if has_type else ""
    if kind is AlertKind.ERROR:
        # By status, so that it also takes those which have failed but are not yet past the threshold.
        these = f"{where}--status error{of_type}"
        these += " --branches" if facts.has_branches else ""
    # A result is users' data, and is not sent out.
    why = facts.message.partition(WITH_RESULT)[0] if kind is AlertKind.LATE_SUCCESS else facts.message
    remedy = _SPECIAL_REMEDIES.get(topic.error_type) if kind is AlertKind.ERROR else None
    if kind is AlertKind.PAUSED and _UNDECIDED in why:
        remedy = "Remind those who may decide it. `fsm show` names their roles."
    usual = _AFTER_A_HALT if kind is AlertKind.POOL_DOWN and why.endswith(IS_HALTED) else _REMEDIES[kind]
    closing = "To close them all, once each is seen to" if kind in ABOUT_THE_PAST else "To stop the reminders"
    return "\n".join(
        [
            f"Stuck: {subject} {condition}",
            f"Since: {show_moment(facts.since)}",
            f"Why: {why}",
            *which,
            *([f"Monitor: {public_url}{_page(topic, facts)}"] if public_url else []),
            *(f"Look: fsm show {_argument(id)}" for id in shown[:1]),
            remedy or usual.format(these=these, pool=_argument(next(iter(facts.names), ""))),
            f"{closing}: fsm ack {where}--kind {kind}{of_type}",
        ]
    )


def closing_text(topic: Topic) -> str:
    """For a cause whose last alerts ended with no recovery to announce."""
    noun, condition = _described(topic)
    whose = f" of {topic.process!r}" if topic.process else ""
    return f"Closed: the alerts about {noun}s{whose} {condition}\n{_NONE_OPEN}"


def without_credentials(notification: Notification) -> Notification:
    """For an error's message that was stored unmasked. The rest of the text is ours, and must stay exact."""
    if notification.kind is not AlertKind.ERROR or not (error := notification.error):
        return notification
    text = _QUOTED_MESSAGE.sub(
        lambda why: f"{why[1]}{masked_message(error, ast.literal_eval(why[2]))!r}", notification.text
    )
    return notification.model_copy(update={"text": text})


def fitted(lines: list[str], room: int) -> list[str]:
    """Quotes are shortened first. Then whole lines go, all but the last, since half a command may do harm."""
    if len("\n".join(lines)) > room:
        lines = [
            f"{line[:_SHORT_QUOTE]}..." if line.startswith(("Why: ", "Which: ")) and line[_SHORT_QUOTE:] else line
            for line in lines
        ]
    while len("\n".join(lines)) > room and len(lines) > 1:
        lines = [*lines[:-2], lines[-1]]
    return lines


def _described(topic: Topic) -> tuple[str, str]:
    """What is stuck, and how."""
    condition = _CONDITIONS[AlertKind(topic.kind)]
    if noun := _NOUNS.get(AlertKind(topic.kind)):
        return noun, condition
    error = f" ({_printable(topic.error_type)})" if topic.error_type else ""
    return "instance", f"{condition}{error} at {topic.state!r}"


def _those_named_are(noun: str, names: list[str]) -> str:
    """Feeds share a message, and so do pools that have held back one state of one process."""
    quoted = ", ".join(map(repr, names))
    return f"the {noun} {quoted} is" if len(names) == 1 else f"the {noun}s {quoted} are"


def _argument(text: str) -> str:
    return f"{'-- ' if text.startswith('-') else ''}{shlex.quote(text)}"


def _page(topic: Topic, facts: Facts) -> str:
    if facts.stuck == 1 and facts.ids:
        return links.instance(facts.ids[0])
    return links.cause(topic.process, topic.state, topic.kind, topic.error_type)


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)
