"""Telling what the demo's orders do, as their audit logs record it."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence

from rich.text import Text

from fsm_engine.cli.demo.worker import PATIENCE_SECONDS, WorkerProcess
from fsm_engine.cli.output import safe, say
from fsm_engine.engine import Engine
from fsm_engine.models import AuditRecord, Status, Trigger

_AT_WORK = (Status.STARTED, Status.RUNNING)
_NAP_SECONDS = 0.1


def say_heading(title: str, *lines: str) -> None:
    say("", Text(title, "bold"), *(f"   {safe(line)}" for line in lines))


class Narrator:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._began = time.time()
        self._told: Counter[str] = Counter()

    def tell(self, subject: str, text: str, style: str = "", *, at: float | None = None) -> None:
        seconds = (at or time.time()) - self._began
        say(Text.assemble((f"  {seconds:5.1f}s  ", "dim"), f"{subject:<10}", (safe(text), style)))

    def follow(
        self,
        ids: Sequence[str],
        worker: WorkerProcess,
        *,
        tells_retries: bool = True,
        until: Trigger | None = None,
    ) -> None:
        """Returns when each order has ended or is waiting, or once a record with the trigger `until` is told."""
        told = self._told
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            histories = [self._engine.history(id) for id in ids]
            news = [record for history in histories for record in history[told[history[0].instance_id] :]]
            for record in sorted(news, key=lambda record: record.at):
                told[record.instance_id] = record.version
                if record.trigger is Trigger.RETRY and not tells_retries:
                    continue
                for text, style in _worth_telling(record):
                    self.tell(record.instance_id, text, style, at=record.at.timestamp())
            if any(record.trigger is until for record in news):
                return
            if not any(history[-1].to_status in _AT_WORK for history in histories):
                return
            worker.check_alive()
            if time.monotonic() > deadline:
                raise worker.failure(f"did not finish within {PATIENCE_SECONDS} s")
            time.sleep(_NAP_SECONDS)


def _worth_telling(record: AuditRecord) -> Iterator[tuple[str, str]]:
    """Failures, recoveries, undos and endings. A step that works at once passes in silence."""
    detail = record.detail
    if "error" in detail and "step" in detail:
        if record.trigger is Trigger.RETRY and "retry_at" in detail:
            then = f"retry in {(detail['retry_at'] - record.at).total_seconds():.1f}s"
        else:
            then = "no retry"
        yield f"{detail['step']}, attempt {detail['attempt']}: {detail['error']['type']}; {then}", "yellow"
    elif "checkpoint" in detail and detail["attempt"] > 1:
        yield f"{detail['step']}, attempt {detail['attempt']}: done and checkpointed", ""
    elif "checkpoint" in detail and detail["checkpoint"]["kind"] == "undo":
        yield f"{detail['step']}: done and checkpointed", ""
    if record.trigger is Trigger.CANCEL and record.to_status in _AT_WORK:
        yield f"the {record.actor} cancels it", "bold"
    if record.to_status not in _AT_WORK:
        style = {Status.COMPLETED: "green", Status.ERROR: "red"}.get(record.to_status, "cyan")
        yield f"{record.to_status}, in the state {record.to_state}", style
