"""The feeds, and skipping a record or dropping a feed, each after a page that asks."""

from collections.abc import Mapping
from typing import Any

from fastapi import APIRouter, Request, Response

from fsm_engine import admin
from fsm_engine.engine import Engine
from fsm_engine.errors import Conflict, FsmError, InvalidInput, InvalidTransition, NotFound
from fsm_engine.narration.story import Line
from fsm_engine.web import actors, receipts
from fsm_engine.web.given import Form, Segment, TheCaller, TheEngine, number_in
from fsm_engine.web.problems import problem_of
from fsm_engine.web.receipts import Receipt
from fsm_engine.web.rendering import after_form, page
from fsm_engine.web.rights import needs

router = APIRouter()


@router.get("/feeds")
@needs("read")
def feeds(request: Request, engine: TheEngine) -> Response:
    return _list(request, engine, None)


@router.get("/feeds/{name}/skip")
@needs("operate")
def ask_to_skip(
    request: Request, engine: TheEngine, name: Segment, instance: str = "", version: int = 0
) -> Response:
    """The query names the record that the list showed."""
    return _question(request, engine, name, record=(instance, version))


@router.get("/feeds/{name}/drop")
@needs("operate")
def ask_to_drop(request: Request, engine: TheEngine, name: Segment) -> Response:
    return _question(request, engine, name, record=None)


@router.post("/feeds")
@needs("operate")
def command(request: Request, engine: TheEngine, caller: TheCaller, form: Form) -> Response:
    receipt = Receipt(key=receipts.key_in(form), command="feed")
    if not (query := receipts.repeat_of(request, engine, form, receipt)):
        try:
            with receipts.writing(engine, receipt):
                receipt.line = _press(engine, form, actors.of_form(caller, form))
        except (Conflict, InvalidInput, InvalidTransition, NotFound) as refusal:
            return _list(request, engine, refusal)
    return after_form(request, form, "/feeds", **query or {"done": receipt.key})


def _press(engine: Engine, form: Mapping[str, str], actor: str | None) -> Line:
    if ("skip" in form) == ("drop" in form):
        raise InvalidInput("the form must name one feed, to skip a record of or to drop")
    if "drop" in form:
        engine.drop_feed(form["drop"], actor=actor)
        return Line(f"Dropped the feed {form['drop']}.", "good")
    expected = form.get("instance", ""), number_in(form.get("version"), "version")
    id, version = engine.skip_record(form["skip"], expected=expected, actor=actor)
    return Line(f"The feed {form['skip']} has skipped version {version} of {id}.", "good")


def _question(request: Request, engine: Engine, name: str, **values: Any) -> Response:
    return page(
        request, "feed_command.html", feed=admin.feeds.get(engine, name), now=admin.context.now(engine), **values
    )


def _list(request: Request, engine: Engine, refusal: FsmError | None) -> Response:
    receipt = receipts.find(engine, request.query_params.get("done"))
    problem = problem_of(refusal) if refusal else None
    return page(
        request,
        "feeds.html",
        problem.status if problem else 200,
        feeds=engine.feeds(),
        now=admin.context.now(engine),
        receipt=receipt if receipt and receipt.command == "feed" else None,
        problem=problem,
    )
