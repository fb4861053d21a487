"""A command for everything that matches: its preview, and carrying it out.

The form carries the instances that were previewed, with their versions. So the command reaches no other, and none
that has changed since in a way that matters.
"""

import logging
from collections.abc import Mapping, Sequence
from itertools import accumulate, islice, pairwise
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field
from starlette.background import BackgroundTask

from fsm_engine import admin
from fsm_engine.admin.instances import Sighting
from fsm_engine.engine import Engine
from fsm_engine.errors import FsmError, InvalidInput, TooLarge
from fsm_engine.models import BulkResult
from fsm_engine.queries.filters import named_values
from fsm_engine.queries.selection import Selection, Shown
from fsm_engine.web import actors, faults, receipts
from fsm_engine.web.filters import MonitorQuery
from fsm_engine.web.given import Form, TheCaller, TheEngine, numbers_in
from fsm_engine.web.pages import keeping
from fsm_engine.web.problems import problem_of
from fsm_engine.web.receipts import Receipt
from fsm_engine.web.rendering import after_form, href, page
from fsm_engine.web.rights import needs

log = logging.getLogger("fsm_engine")
router = APIRouter()

Command = Literal["resume", "pause", "retry-now", "cancel", "change-revision", "erase"]

_MOST, _MOST_TRIED, _MOST_NAMED = 100_000, 5_000, 10
_MOST_AWAITED = 200
"""Of more, the browser is shown the progress."""


class Terms(MonitorQuery):
    """The filters, and the options that the preview depends on."""

    force: bool = False
    to: int | None = None
    map: list[str] = Field(default=[])

    def selection(self, engine: Engine, command: Command, **changes: Any) -> Selection:
        """Finished instances can only be erased, and may be millions. But a limit counts them, as in the list."""
        unfinished = {} if self.limit or self.finished or command == "erase" else {"finished": False}
        return admin.selections.for_a_request(
            admin.selections.select(engine, **self.for_the_engine(**unfinished, **changes))
        )

    def options(self, command: Command) -> dict[str, Any]:
        if command == "change-revision":
            return {
                "to": self.to,
                "states": named_values(self.map, "a state's new name as old=new"),
                "force": self.force,
            }
        return {"force": self.force} if command == "cancel" else {}


TheTerms = Annotated[Terms, Query()]


@router.get("/bulk/{command}")
@needs("read")
def preview(request: Request, engine: TheEngine, command: Command, terms: TheTerms) -> Response:
    try:
        return _preview(request, engine, command, terms)
    except InvalidInput as refusal:
        if not terms.where:
            raise
        # No part of a search that has stopped is offered, since it would pass for all that match.
        problem, back = problem_of(refusal), href(request, "/instances", **terms.keywords(of=MonitorQuery))
        return page(request, "problem.html", problem.status, refusal=problem, back=back)


@router.post("/bulk/{command}")
@needs("operate")
def confirm(
    request: Request, engine: TheEngine, caller: TheCaller, command: Command, terms: TheTerms, form: Form
) -> Response:
    typed: dict[str, dict[str, Any]] = {
        "resume": {"rate": form.get("rate")},
        "cancel": {"undo": "no_undo" not in form},
        "erase": {"keep": keeping.chosen(form)},
    }
    options = terms.options(command) | typed.get(command, {})
    options |= {"actor": actors.of_form(caller, form), "note": form.get("note")}
    key, seen = receipts.key_in(form), _unpacked(form.get("previewed", ""))
    # The form names the process, since its instances may have left the filters by now.
    revisions = {form.get("process", ""): terms.to} if terms.to else {}
    try:
        # With no instance, this only checks what was typed.
        _give(
            command,
            admin.selections.as_previewed(terms.selection(engine, command), {}, revisions),
            dry_run=True,
            **options,
        )
    except InvalidInput as refusal:
        marked = faults.by_field(refusal, {name: name for name in ("rate", "note", "actor")})
        return _preview(request, engine, command, terms, typed=form, problem=problem_of(refusal), faults=marked)
    receipt = Receipt(key=key, command=command, filters=terms.keywords(of=MonitorQuery), total=len(seen))
    repeat = receipts.repeat_of(request, engine, form, receipt)
    # An erasure takes the digest off its own receipt too, so a repeat cannot be told to be `unsent`.
    unsent = repeat["unsent"] if repeat and command != "erase" else None
    response = after_form(request, form, f"/outcomes/{key}", unsent=unsent)
    if not repeat:
        selection = admin.selections.as_previewed(terms.selection(engine, command), seen, revisions, key)
        if len(seen) > _MOST_AWAITED:
            response.background = BackgroundTask(_carry_out, engine, receipt, selection, options)
        else:
            _carry_out(engine, receipt, selection, options)
    return response


def _give(command: str, selection: Selection, **options: Any) -> BulkResult:
    result: BulkResult = getattr(selection, command.replace("-", "_"))(**options)
    return result


def _carry_out(engine: Engine, receipt: Receipt, selection: Selection, options: Mapping[str, Any]) -> None:
    try:
        with receipts.writing(engine, receipt):
            receipt.result = _give(receipt.command, selection, **options).model_copy(update={"skipped": {}})
    except FsmError as error:
        log.warning("a %s in bulk has stopped: %s", receipt.command, error)


def _preview(request: Request, engine: Engine, command: Command, terms: Terms, **values: Any) -> Response:
    selection, options = terms.selection(engine, command), terms.options(command)
    matched = admin.selections.preview(selection, _MOST + 1)
    if len(matched) > _MOST:
        raise TooLarge(f"more than {_MOST:,} instances match; narrow the filters, or use `fsm {command}`")
    revisions = {}
    if command == "change-revision" and matched:
        values["move"] = move = _move(engine, selection, terms)
        revisions, options = {move["process"]: move["to"]}, {"states": move["states"], "force": terms.force}

    def only(some: Sequence[Shown]) -> Selection:
        return admin.selections.as_previewed(selection, {each.uid: each.seen for each in some}, revisions)

    def tried(some: Sequence[Shown], **more: Any) -> BulkResult:
        if not some:
            return BulkResult(matched=0, changed=0, skipped={})
        return _give(command, only(some), dry_run=True, **options | more)

    is_tried = len(matched) <= _MOST_TRIED
    trial = tried(matched if is_tried else [])
    forceable = [each for each in matched if each.id in trial.skipped] if options.get("force") is False else []
    chosen = [each for each in matched if each.id not in trial.skipped]
    if command == "erase":
        # Without a trial, nothing says which ticks to set.
        to_erase = admin.selections.in_outline(only(chosen), "input", "labels") if trial.changed else ()
        values["names"] = keeping.offered(to_erase, trial.kept)
    return page(
        request,
        "bulk.html",
        values["problem"].status if "problem" in values else 200,
        command=command,
        terms=terms,
        filters=terms.keywords(of=MonitorQuery),
        result=trial.model_copy(update={"matched": len(matched), "changed": len(chosen)}),
        skips=dict(islice(trial.skipped.items(), _MOST_NAMED)),
        needs_force=tried(forceable, force=True).changed or not is_tried,
        is_tried=is_tried,
        named=[each.id for each in chosen[:_MOST_NAMED]],
        previewed=_packed(chosen),
        branches_left_out=_branches_left_out(engine, command, terms, len(matched)),
        **values,
    )


def _branches_left_out(engine: Engine, command: Command, terms: Terms, matched: int) -> int:
    if terms.limit or command not in ("resume", "retry-now"):
        return 0
    try:
        return max(terms.selection(engine, command, branches=True).count() - matched, 0)
    except admin.selections.Stopped:
        # It is only for a hint.
        return 0


def _move(engine: Engine, selection: Selection, terms: Terms) -> dict[str, Any]:
    """Where they would go, and the states that would need a new name there."""
    targets = admin.selections.target_revisions(selection, terms.to, {})
    if len(targets) != 1:
        raise InvalidInput("a change of revision is for one process: choose it in the list first")
    [(process, to)] = targets.items()
    revisions, known, missing = admin.processes.states_to_map(engine, process, to)
    # What was chosen for another revision may not fit this one.
    states = {old: new for old, new in terms.options("change-revision")["states"].items() if new in known}
    olds = sorted({*missing, *states})
    return {"process": process, "to": to, "revisions": revisions, "known": known, "olds": olds, "states": states}


def _packed(chosen: Sequence[Shown]) -> str:
    """The gaps between the uids are short."""
    gaps = (uid - before for before, uid in pairwise([0, *(each.uid for each in chosen)]))
    return "_".join(f"{gap}.{each.seen.text}" for gap, each in zip(gaps, chosen, strict=True))


def _unpacked(text: str) -> dict[int, Sighting]:
    entries = [numbers_in(each, "preview", 2, 4) for each in text.split("_", _MOST - 1)]
    uids = list(accumulate(gap for gap, *_ in entries))
    if uids[-1] >= 2**63:
        raise InvalidInput("the form has no valid preview")
    return {uid: Sighting(*seen) for uid, (_, *seen) in zip(uids, entries, strict=True)}
