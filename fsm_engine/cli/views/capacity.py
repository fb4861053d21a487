"""The workers, the pools and the schedules."""

from collections.abc import Mapping, Sequence

from rich.text import Text

from fsm_engine.cli.output import safe, say, say_columns
from fsm_engine.cli.target import Target
from fsm_engine.cli.views.layout import heading
from fsm_engine.models import LiveWorker, NextTick, PoolUse
from fsm_engine.narration import phrases
from fsm_engine.narration.pools import effect_of_resume, is_held, last_change, outage, per_tenant


def say_workers(workers: Sequence[LiveWorker], lacking: Mapping[str, int]) -> None:
    rows = (
        [
            safe(each.name),
            phrases.moment(each.seen_at),
            safe(process),
            str(revision),
            safe(", ".join(each.steps.get(process, ()))),
        ]
        for each in workers
        for process, revision in sorted(each.revisions.items()) or [("", 0)]
    )
    say_columns(("WORKER", "SEEN (UTC)", "PROCESS", "REVISION", "STEPS"), rows)
    if not workers:
        say(Text("no worker is live", "yellow"))
    for step, count in lacking.items():
        say(
            Text(
                safe(f"no live worker has {step}, which is wanted by {phrases.counted(count, 'instance')}"),
                "yellow",
            )
        )


def say_pools_and_schedules(pools: Sequence[PoolUse], schedules: Sequence[NextTick]) -> None:
    if schedules:
        say(*heading("Schedules"))
        rows = (
            [safe(each.process), safe(each.cron), safe(each.timezone), phrases.moment(each.at)]
            for each in schedules
        )
        say_columns(("PROCESS", "CRON", "TIME ZONE", "NEXT TICK (UTC)"), rows)
    if pools:
        say(*heading("Pools"))
        _say_pools(pools)


def _say_pools(pools: Sequence[PoolUse]) -> None:
    headings = "POOL", "CONCURRENCY", "RATE", "PER TENANT", "BREAKER", "PAUSED", "IN FLIGHT", "WAITING"
    say_columns(headings, map(_pool_row, pools))
    for each in pools:
        if news := " ".join(filter(None, (last_change(each), outage(each)))):
            say(Text(safe(f"{each.name}: {news}"), "yellow" if is_held(each) else "dim"))


def _pool_row(use: PoolUse) -> list[str]:
    optional = use.concurrency, use.rate, per_tenant(use), use.breaker, use.paused and "yes"
    return [safe(use.name), *(safe(cell or "") for cell in optional), str(use.in_flight), str(use.waiting)]


def to_resume(target: Target, use: PoolUse) -> dict[str, str]:
    """The command and its purpose, if the pool is held."""
    return {target.command_line("resume-pool", use.name): effect_of_resume(use)} if is_held(use) else {}
