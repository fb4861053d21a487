"""What a command has done, and what has come of it so far. Accepting one is not the same as its succeeding."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from fsm_engine.models import FINISHED, BulkResult, Group, Instance, Reason, Status
from fsm_engine.narration.phrases import counted
from fsm_engine.narration.story import Line

_DID = {
    "applied": "The event {event} was applied.",
    "kept": "The event {event} is kept until a state takes it.",
    "pause": "Paused in {state}. An attempt in flight still ends, and is checkpointed.",
    "resume": "Resumed.",
    "force": "Resumed with force: what may have happened runs again.",
    "result": "Resumed with your result, so what failed does not run again.",
    "repair": "Repaired. Check it, and then resume it.",
    "retry_now": "Ended its backoff.",
}
_DID_IN_BULK = {
    "resume": "Resumed",
    "pause": "Paused",
    "retry-now": "Ended the backoff of",
    "change-revision": "Moved",
    "erase": "Erased",
}


def event_lost(event: str) -> str:
    return f"The event {event} was not applied: its row failed. It is not kept, so give it again after a resume."


def of_command(what: str, event: str | None, state: str, now: Instance) -> Line:
    """`what` is the command, or the fate of its event. `state` is where it left the instance."""
    if what == "lost":
        return Line(event_lost(str(event)), "bad")
    if what == "cancel":
        return _of_cancel(now)
    if what == "cancel in doubt":
        return Line(f"{_of_cancel(now).text} {doubt(None)}", "bad" if now.error else "warning")
    did = _DID[what].format(event=event, state=state)
    if now.error and what not in ("repair", "kept"):
        failed = "an undo has failed" if now.undo_failed else "the instance is now in error"
        return Line(f"{did} But {failed}: {now.error.type}.", "bad")
    if now.reason is Reason.OPERATOR and what in ("resume", "force", "result"):
        return Line(f"{did} But the instance is now paused.", "warning")
    return Line(f"{did} The instance is now {now.status}." if now.status in FINISHED else did, "good")


def _of_cancel(now: Instance) -> Line:
    if now.status is Status.CANCELLED:
        return Line("Cancelled.", "good")
    if now.error:
        return Line(f"The cancel was accepted, but it has stopped: an undo failed with {now.error.type}.", "bad")
    return Line("The cancel is accepted. The instance is not cancelled until its undos have run.", "warning")


def by_status(groups: Iterable[Group]) -> Iterator[tuple[Status, int]]:
    """The worst first."""
    counts = Counter[Status]()
    for group in groups:
        counts[group.status] += group.count
    yield from sorted(counts.items(), key=lambda each: (each[0] is not Status.ERROR, each[0] in FINISHED))


def of_bulk(command: str, changed: int, now: Mapping[Status, int]) -> str:
    """`now` counts the changed instances by their present status."""
    them, failed = counted(changed, "instance"), now.get(Status.ERROR, 0)
    if command != "cancel":
        again = (
            f", but {failed:,} {'is' if failed == 1 else 'are'} now in error"
            if failed and command in ("resume", "retry-now")
            else ""
        )
        return f"{_DID_IN_BULK[command]} {them}{again}"
    unfinished = sum(count for status, count in now.items() if status not in FINISHED)
    if not unfinished:
        return f"Cancelled {them}"
    stopped = f": {failed:,} {'has' if failed == 1 else 'have'} a failed undo" if failed else " so far"
    return f"Cancelled {changed - unfinished:,} of {them}{stopped}"


def standing(command: str, status: Status) -> str:
    if command == "cancel" and status not in FINISHED:
        return "with a failed undo" if status is Status.ERROR else "still being cancelled"
    return {Status.ERROR: "in error", Status.PAUSED: "waiting or held"}.get(status, status)


def doubt(count: int | None, *, is_preview: bool = False) -> str:
    """With no count, it is about one instance."""
    has = "had" if not is_preview else "has" if count == 1 else "have"
    who = "It" if count is None else counted(count, "instance")
    return f"{who} {has} a step that may have happened, or that has not ended. Such a step may stay done."


def of_alerts(verb: str, fates: Mapping[str | None, int], *, has_note: bool) -> list[str]:
    """Clauses. `fates` counts the alerts by why they were left as they were, and under None the changed ones."""
    left = {why: count for why, count in fates.items() if why}
    clauses = [f"{verb} {counted(fates.get(None, 0), 'alert')}"] if None in fates or not left else []
    clauses += [
        f"{counted(count, 'alert')} {'was' if count == 1 else 'were'} {why}" for why, count in left.items()
    ]
    if left and has_note:
        clauses.append(f"your note was not added to {'it' if sum(left.values()) == 1 else 'those'}")
    return clauses


def kept(erasure: BulkResult, *, is_preview: bool) -> str:
    names = [
        name if count == erasure.changed else f"{name} (in {count:,} of {erasure.changed:,})"
        for name, count in erasure.kept.items()
    ]
    return f"{'would keep' if is_preview else 'kept'} {', '.join(names) or 'no input field or label'}"


def overridden(change: BulkResult) -> list[str]:
    return [
        f"{counted(count, 'instance')} could break the invariant {name!r} once moved"
        for name, count in change.invariants.items()
    ]
