"""The alerts, and acknowledging them.

The page is of one moment: it keeps the rows that it had then, in their order, and only counts those that came
later. So no row moves under the pointer, and a cause's button reaches no alert that nobody has seen.
"""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response

from fsm_engine import admin
from fsm_engine.engine import Engine
from fsm_engine.errors import InvalidInput
from fsm_engine.narration import outcomes
from fsm_engine.narration.story import Line
from fsm_engine.web import actors, faults, receipts
from fsm_engine.web.filters import AlertFilters
from fsm_engine.web.given import Form, TheCaller, TheEngine, number_in, numbers_in
from fsm_engine.web.pages.searching import Paged, search
from fsm_engine.web.problems import problem_of
from fsm_engine.web.receipts import Receipt
from fsm_engine.web.rendering import after_form, page
from fsm_engine.web.rights import needs

router = APIRouter()

_OF_A_CAUSE = ("process", "state", "kind", "error")


class View(AlertFilters, Paged):
    seen: str | None = None
    done: str | None = None
    unsent: bool = False


@router.get("/alerts")
@needs("read")
def alerts(request: Request, engine: TheEngine) -> Response:
    return _page(request, engine, None, {})


@router.post("/alerts")
@needs("operate")
def change(request: Request, engine: TheEngine, caller: TheCaller, form: Form) -> Response:
    receipt = Receipt(key=receipts.key_in(form), command="alerts")
    if not (query := receipts.repeat_of(request, engine, form, receipt)):
        try:
            with receipts.writing(engine, receipt):
                _change(engine, receipt, form, actors.of_form(caller, form), _moment(request, engine))
        except InvalidInput as refusal:
            return _page(request, engine, refusal, form)
    return after_form(request, form, "/alerts", **{**request.query_params, **(query or {"done": receipt.key})})


def _change(
    engine: Engine, receipt: Receipt, form: Mapping[str, str], actor: str | None, seen: admin.alerts.Moment
) -> None:
    if "take_back" in form or "take_back_all" in form:
        first = receipts.find(engine, form.get("take_back_all"))
        id, _, of = form.get("take_back", "").partition(" ")
        ids, of = (first.alert_ids, first.actor or "") if first else ([number_in(id, "alert")], of)
        refusals = admin.alerts.unacknowledge_all(engine, ids, of=of, actor=actor)
        receipt.line = _told("took back the acknowledgement of", Counter(refusals.values()), has_note=False)
        return
    if "cause" in form:
        cause = dict(parse_qsl(form["cause"]))
        alike = {name: cause.get(name, "") for name in _OF_A_CAUSE}
        ids = admin.alerts.of_cause(engine, open_at=seen, acknowledged=False, **alike).ids()
        gone = max(number_in(cause.get("shown"), "cause") - len(ids), 0)
    else:
        ids = admin.alerts.query(engine, id=number_in(form.get("alert"), "alert")).ids()
        gone = 1 - len(ids)
    refusals = admin.alerts.acknowledge_all(engine, ids, actor=actor, note=form.get("note"))
    fates = Counter(refusals.values()) + Counter({"resolved, or acknowledged by someone else, meanwhile": gone})
    receipt.line = _told("acknowledged", fates, has_note="note" in form)
    receipt.alert_ids, receipt.actor = [id for id, why in refusals.items() if not why], admin.context.actor(actor)


def _told(verb: str, fates: Mapping[str | None, int], *, has_note: bool) -> Line:
    sentences = (f"{each[0].upper()}{each[1:]}." for each in outcomes.of_alerts(verb, fates, has_note=has_note))
    return Line(" ".join(sentences), "good" if fates.keys() == {None} else "warning")


def _moment(request: Request, engine: Engine) -> admin.alerts.Moment:
    seen = request.query_params.get("seen")
    return admin.alerts.Moment(*numbers_in(seen, "seen", 2, 2)) if seen else admin.alerts.moment(engine)


def _page(request: Request, engine: Engine, refusal: InvalidInput | None, typed: Mapping[str, str]) -> Response:
    moment = _moment(request, engine)
    status, values = search(request, engine, View, partial(_find, engine, moment))
    if refusal:
        marked = faults.by_field(refusal, {"note": "note", "actor": "actor"})
        status, values = 422, values | {"problem": problem_of(refusal), "faults": marked, "typed": typed}
    receipt = receipts.find(engine, request.query_params.get("done"))
    receipt = receipt if receipt and receipt.command == "alerts" else None
    if found := values.get("found"):
        values["erased"] = admin.instances.erased_among(engine, (each.instance_id for each in found.items))
    pins = {"seen": f"{moment.at}.{moment.newest_id}"}
    return page(request, "alerts.html", status, pins=pins, receipt=receipt, health=engine.health(), **values)


def _find(engine: Engine, moment: admin.alerts.Moment, view: View) -> dict[str, Any]:
    filters = view.keywords(of=AlertFilters)
    if not view.open:
        found = view.sheet(admin.alerts.query(engine, **filters), newest_first=True)
        return {"found": found, "filters": filters, "causes": [], "newer": 0, "count": None}
    then = admin.alerts.query(engine, **filters, open=None if view.seen else True, open_at=moment)
    return {
        "found": view.sheet(then, newest_first=True),
        "filters": filters,
        "causes": [] if view.instance else then.causes(),
        "newer": admin.alerts.query(engine, **filters, opened_after=moment).count(),
        "count": admin.alerts.query(engine, **filters).count(),
    }
