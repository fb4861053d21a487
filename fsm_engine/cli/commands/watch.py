"""The watchdog and its alerts. These need no definitions folder and no step code."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from fsm_engine.cli import names
from fsm_engine.cli.asking import safe_to_repeat
from fsm_engine.cli.filters import AlertError, Kind, Process, State
from fsm_engine.cli.options import AsJson, Signature
from fsm_engine.cli.output import logging_to_stderr, safe, say, say_aside, say_json, say_json_array
from fsm_engine.cli.progress import progress_bar
from fsm_engine.cli.target import Target
from fsm_engine.cli.views import alerts as view
from fsm_engine.errors import FsmError, NotFound
from fsm_engine.models import Alert
from fsm_engine.narration import outcomes
from fsm_engine.narration.phrases import counted
from fsm_engine.support.text import listing

if TYPE_CHECKING:
    from fsm_engine.engine import Engine

_ALERTS_AT_ONCE = 500


def alerts(
    target: Target,
    process: Process = None,
    kind: Kind = None,
    error: AlertError = None,
    resolved: Annotated[
        bool, typer.Option("--resolved", help="Those that have ended, not the open ones.")
    ] = False,
    check: Annotated[
        bool,
        typer.Option(
            "--check",
            help="Exit with 1 on an unacknowledged alert, an undelivered message or a stale pass.",
        ),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List the open alerts, grouped by cause."""
    from fsm_engine import admin

    if check:
        if (process, kind, error) != (None, None, None) or resolved:
            raise typer.BadParameter("it covers the whole database, and takes no filter", param_hint="--check")
        _check(target, as_json)
        return
    with target.open() as engine:
        found = _matching(engine, process, None, kind, error, open=not resolved)
        health, pools = engine.health(), admin.pools.uses(engine)
    if as_json:
        say_json_array(found)
    elif found:
        say(*view.by_cause(target, found, pools))
    else:
        say_aside(f"no {'resolved' if resolved else 'open'} alerts{' match' if process or kind or error else ''}")
    # Otherwise an empty list would pass for good news.
    for warning in view.warnings(target, health):
        say_aside(warning)


def _check(target: Target, as_json: bool) -> None:
    with target.open() as engine:
        health = engine.health()
    if as_json:
        say_json(health)
    else:
        say(*view.verdict(target, health))
    if not health.ok:
        raise typer.Exit(1)


def ack(
    target: Target,
    signature: Signature,
    ids: Annotated[
        list[int] | None, typer.Argument(metavar="ALERT_ID", help="The numbers that `alerts` shows.")
    ] = None,
    process: Process = None,
    state: State = None,
    kind: Kind = None,
    error: AlertError = None,
    everything: Annotated[bool, typer.Option("--all", help="Every open alert, with no filter.")] = False,
    take_back: Annotated[
        bool, typer.Option("--take-back", help="Take back their acknowledgements, so that they notify again.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Acknowledge alerts, which stops their reminders.

    An alert stays open until its cause ends.
    An `unknown_outcome`, `not_undone`, `late_success`, `unmatched_event` or `feed_gap` closes now.
    """
    from fsm_engine import admin
    from fsm_engine.runtime import arguments

    if bool(ids) == (everything or (process, state, kind, error) != (None, None, None, None)):
        raise typer.BadParameter("give either alert ids, or filters such as --kind, or --all")
    signed = arguments.signature(signature.actor, signature.note)
    with target.open() as engine:
        chosen = _numbered(engine, ids) if ids else _matching(engine, process, state, kind, error)
        numbers = [alert.id for alert in chosen]
        refusals: dict[int, str | None] = {}
        is_long = len(numbers) > _ALERTS_AT_ONCE
        with safe_to_repeat(), progress_bar("ack", len(numbers), is_shown=is_long) as progress:
            for first in range(0, len(numbers), _ALERTS_AT_ONCE):
                batch = numbers[first : first + _ALERTS_AT_ONCE]
                if take_back:
                    refusals |= admin.alerts.unacknowledge_all(engine, batch, of=None, actor=signed["actor"])
                else:
                    refusals |= admin.alerts.acknowledge_all(engine, batch, **signed)
                progress(len(refusals))
        chosen = _numbered(engine, numbers) if as_json else chosen
    if as_json:
        say_json_array(chosen)
    elif chosen:
        verb = "took back the acknowledgement of" if take_back else "acknowledged"
        say(safe("; ".join(outcomes.of_alerts(verb, Counter(refusals.values()), has_note=bool(signature.note)))))
    else:
        say_aside("no open alert matches")


def _numbered(engine: "Engine", ids: list[int]) -> list[Alert]:
    """All are found first, so that a wrong number changes nothing."""
    known = {alert.id: alert for alert in engine.alerts()}
    if not known.keys() >= set(ids):
        known |= {alert.id: alert for alert in engine.alerts(open=False)}
    if unknown := [str(id) for id in ids if id not in known]:
        raise NotFound(f"there is no alert {listing(unknown)}, so none was acknowledged")
    return [known[id] for id in dict.fromkeys(ids)]


def _matching(
    engine: "Engine",
    process: str | None,
    state: str | None,
    kind: str | None,
    error: str | None,
    open: bool = True,
) -> list[Alert]:
    """An empty `error` means those that have none."""
    from fsm_engine import admin

    found = admin.alerts.query(engine, process=process, state=state, kind=kind, error=error, open=open).all()
    if not found:
        names.refuse_unknown(engine, process, state)
    return found


def watchdog(
    target: Target,
    once: Annotated[bool, typer.Option("--once", help="Make one pass, and print the alerts it opened.")] = False,
    notify: Annotated[
        list[str] | None,
        typer.Option("--notify", metavar="URL", help="An apprise URL. May be repeated. Default: $FSM_NOTIFY."),
    ] = None,
    as_json: AsJson = False,
    # Left to typer, a stray word would be echoed in the error, and it may be a secret URL.
    stray: Annotated[list[str] | None, typer.Argument(hidden=True)] = None,
) -> None:
    """Look for stuck instances and send notifications, until stopped.

    Every worker does this too. Run it alone to hear of it when no worker is up.
    """
    from fsm_engine import admin

    if stray:
        raise typer.BadParameter("it takes no arguments; put --notify before each URL")
    if notify and not all(url.strip() for url in notify):
        raise typer.BadParameter("it is empty", param_hint="--notify")
    if notify and target.app:
        raise typer.BadParameter("with --app, the sinks are those of your Engine", param_hint="--notify")
    if as_json and not once:
        raise typer.BadParameter("it goes with --once", param_hint="--json")
    with logging_to_stderr(), target.open(notify=notify or None) as engine:
        if not once:
            admin.running.watchdog_until_signalled(engine)
            return
        opened, pools = engine.run_watchdog(), admin.pools.uses(engine)
        (sent, unsent), only_logs = admin.alerts.deliveries(engine), admin.alerts.has_no_sink(engine)
    if as_json:
        say_json_array(opened)
    else:
        say(f"opened {counted(len(opened), 'alert')}")
        if opened:
            say("", *view.by_cause(target, opened, pools))
    if sent and only_logs:
        say_aside("no notification sink is set, so alerts are only logged; see --notify")
    elif sent:
        say_aside(f"sent {counted(sent, 'message')}")
    elif opened and not unsent:
        say_aside("sent no message: one on the same cause went out in the last 10 minutes, so the next waits")
    if unsent:
        raise FsmError(f"{counted(unsent, 'message')} could not be delivered, and will be tried at the next pass")
