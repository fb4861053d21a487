"""The workers, the pools and the schedules."""

from collections.abc import Mapping, Sequence

from rich.text import Text

from fsm_engine.cli.output import safe, say, say_columns
from fsm_engine.cli.views.layout import heading
from fsm_engine.models import LiveWorker, NextTick, PoolUse
from fsm_engine.narration import phrases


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
        rows = (
            [
                safe(each.name),
                *(str(cell) for cell in (each.concurrency or "", each.rate or "", each.in_flight, each.waiting)),
            ]
            for each in pools
        )
        say_columns(("POOL", "CONCURRENCY", "RATE", "IN FLIGHT", "WAITING"), rows)
