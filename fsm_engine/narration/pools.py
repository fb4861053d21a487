"""How a pool stands, and what a pause or a resume has done to it."""

from fsm_engine.models import PoolUse
from fsm_engine.narration.phrases import counted, moment
from fsm_engine.narration.story import Line

_LONGEST_NOTE = 200


def is_held(use: PoolUse) -> bool:
    """Whether something other than its limits keeps attempts out."""
    return use.paused or use.down_since is not None


def is_full(use: PoolUse) -> bool:
    return use.concurrency is not None and use.in_flight >= use.concurrency


def why_held(use: PoolUse) -> str | None:
    """None if it lets attempts in, as far as its limits allow."""
    return " ".join(filter(None, (last_change(use) if use.paused else None, outage(use)))) or None


def last_change(use: PoolUse) -> str | None:
    if use.changed_at is None:
        return None
    note = " ".join((use.note or "").split())
    why = note and f" ({note[:_LONGEST_NOTE]}{'...' * (len(note) > _LONGEST_NOTE)})"
    return (
        f"{use.changed_by} {'paused' if use.paused else 'resumed'} the pool at {moment(use.changed_at)} UTC{why}."
    )


def outage(use: PoolUse) -> str | None:
    if not (use.down_since and use.next_probe_at):
        return None
    is_open = f"The pool's breaker has been open since {moment(use.down_since)} UTC"
    if use.breaker == "halted":
        doubt = "A probe ended in doubt" + (
            f" (the instance {use.probe_in_doubt!r})" if use.probe_in_doubt else ""
        )
        return f"{is_open}. {doubt}, so no at_most_once step is sent until the pool is resumed."
    if use.paused:
        return f"{is_open}, and sends no probe during the pause."
    return f"{is_open}, and the next probe is due at {moment(use.next_probe_at)} UTC.{_lack_of_a_place(use)}"


def _lack_of_a_place(use: PoolUse) -> str:
    """Why a probe that is due may not begin."""
    if is_full(use):
        return " It waits for a free place, since attempts that are in flight or overdue keep every one."
    if use.tenant_concurrency and use.in_flight >= use.tenant_concurrency:
        return " It waits for a free place if attempts that are in flight or overdue keep all of its tenant's."
    return ""


def per_tenant(use: PoolUse) -> str:
    """Empty if it has no such limit."""
    places = counted(use.tenant_concurrency, "place") if use.tenant_concurrency else None
    return ", ".join(filter(None, (places, use.tenant_rate)))


def effect_of_resume(use: PoolUse) -> str:
    """Of a pool that is held."""
    if use.breaker == "halted":
        return "probe at once; that may send another at_most_once step, so first look into the one in doubt"
    if use.paused:
        return "end the pool's pause" + (", and probe at once" if use.down_since else "")
    return "probe at once, if the service is back"


def of_pause(has_changed: bool, after: PoolUse) -> Line:
    if not has_changed:
        return Line(
            f"The pool {after.name} was already paused, so nothing changed. {last_change(after)}", "warning"
        )
    ends = f" {counted(after.in_flight, 'attempt')} in flight will still end." if after.in_flight else ""
    return Line(f"Paused the pool {after.name}. No attempt begins in it until it is resumed.{ends}", "good")


def of_resume(has_changed: bool, after: PoolUse) -> Line:
    if not has_changed:
        return Line(f"The pool {after.name} was neither paused nor down, so nothing changed.", "warning")
    probe = " Its breaker stays open until a probe succeeds, and one is due now." if after.down_since else ""
    return Line(f"Resumed the pool {after.name}.{probe}", "good")
