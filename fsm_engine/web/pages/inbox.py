"""A person's tasks, and deciding one. These pages show nothing else, since a role alone opens them."""

from collections.abc import Mapping
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from fsm_engine import admin
from fsm_engine.admin.instances import Sighting
from fsm_engine.engine import Engine
from fsm_engine.errors import Conflict, FsmError, InvalidInput, InvalidTransition, NotFound, VersionConflict
from fsm_engine.narration.story import Line
from fsm_engine.queries.task_query import TaskDetail
from fsm_engine.support.people import Person
from fsm_engine.web import actors, deciding, discretion, faults, readable, receipts
from fsm_engine.web.callers import Caller
from fsm_engine.web.given import Form, Segment, TheCaller, TheEngine, numbers_in
from fsm_engine.web.pages import task_form
from fsm_engine.web.pages.searching import Paged
from fsm_engine.web.problems import problem_of
from fsm_engine.web.receipts import Receipt
from fsm_engine.web.rendering import after_form, page
from fsm_engine.web.rights import needs

router = APIRouter()

_MOST_COUNTED = 1_000
_DECIDE = "decide"


class View(Paged):
    done: str | None = None
    unsent: bool = False


@router.get("/inbox")
@needs("role", "read+signal")
def inbox(request: Request, engine: TheEngine, caller: TheCaller, view: Annotated[View, Query()]) -> Response:
    return _list(request, engine, _person(caller, actors.remembered(request)), view)


@router.post("/inbox")
@needs("role", "read+signal")
def say_who(request: Request, engine: TheEngine, caller: TheCaller, form: Form) -> Response:
    """It matters only where nobody signs in."""
    try:
        engine.tasks(**_person(caller, form)._asdict())
    except InvalidInput as refusal:
        return _list(request, engine, Person(None, ()), View(), refusal, form)
    return after_form(request, form, "/inbox")


@router.get("/inbox/{id:path}")
@needs("role", "read+signal")
def task(request: Request, engine: TheEngine, caller: TheCaller, id: Segment) -> Response:
    person = _person(caller, actors.remembered(request))
    try:
        return _task(request, engine, person, _detail(engine, person, id))
    except NotFound:
        return page(request, "task_gone.html", 404, was_sent=False)


@router.post("/inbox/{id:path}")
@needs("role", "read+signal")
def decide(request: Request, engine: TheEngine, caller: TheCaller, id: Segment, seen: str, form: Form) -> Response:
    person, sighting = _person(caller, form), Sighting(*numbers_in(seen, "seen", 1, 3))
    # Not looked up, since a role alone must not learn whether it exists.
    id = admin.context.instance_id(id)
    receipt = Receipt(
        key=receipts.key_in(form), command=_DECIDE, instance_id=id, actor=admin.context.actor(person.actor)
    )
    if not (query := receipts.repeat_of(request, engine, form, receipt)):
        try:
            with receipts.writing(engine, receipt):
                try:
                    receipt.line = _decide(engine, person, _detail(engine, person, id), form, sighting)
                except FsmError as error:
                    raise discretion.refusal(caller, error) from None
        except (Conflict, InvalidInput, InvalidTransition, NotFound) as refusal:
            return _refused(request, engine, person, id, form, sighting, refusal)
    return after_form(request, form, "/inbox", **query or {"done": receipt.key})


def _person(caller: Caller, form: Mapping[str, str]) -> Person:
    return Person(actors.of_form(caller, form), actors.roles_of_form(caller, form))


def _detail(engine: Engine, person: Person, id: str) -> TaskDetail:
    return admin.instances.task_detail(engine, engine.tasks(**person._asdict()), id)


def _list(
    request: Request,
    engine: Engine,
    person: Person,
    view: View,
    refusal: FsmError | None = None,
    typed: Mapping[str, str] = {},
) -> Response:
    receipt = receipts.find(engine, view.done)
    is_theirs = receipt and (receipt.command, receipt.actor) == (_DECIDE, admin.context.actor(person.actor))
    line = receipt and (receipt.trouble or receipt.line or receipts.ERASED) if is_theirs else None
    count = engine.tasks(**person._asdict(), limit=_MOST_COUNTED + 1).count()
    return page(
        request,
        "inbox.html",
        422 if refusal else 200,
        found=view.sheet(engine.tasks(**person._asdict()), newest_first=False),
        count=min(count, _MOST_COUNTED),
        is_capped=count > _MOST_COUNTED,
        outcome=line,
        now=admin.context.now(engine),
        problem=refusal and problem_of(refusal),
        faults=faults.by_field(refusal, {"actor": "actor", "roles": "roles"}) if refusal else {},
        typed=typed,
    )


def _task(
    request: Request, engine: Engine, person: Person, detail: TaskDetail, status: int = 200, **values: Any
) -> Response:
    values = {"seen": detail.sighting.text, "pressed": None, **values}
    return page(
        request,
        "task.html",
        status,
        task=detail.task,
        asking={} if request.state.fsm_caller.name else {"actor": person.actor, "role": [*person.roles]},
        description=detail.description,
        data={name: readable.Reading(value) for name, value in detail.data.items()},
        controls={event: [*task_form.controls(event, fields)] for event, fields in detail.fields.items()},
        now=admin.context.now(engine),
        **values,
    )


def _event_in(form: Mapping[str, str]) -> str:
    return form.get("command", "").removeprefix("fire/")


def _decide(engine: Engine, person: Person, detail: TaskDetail, form: Mapping[str, str], seen: Sighting) -> Line:
    id, event = detail.task.instance_id, _event_in(form)
    if event not in detail.fields:
        raise VersionConflict("the task has no such choice now")
    data = task_form.data_of(event, detail.fields[event], form)
    _, fate, given, needed = deciding.fire_discreetly(
        engine, person, id, event, data, expected_version=seen, note=form.get("note")
    )
    what = f"“{readable.label(event)}” for “{detail.task.title}”"
    if fate == "lost":
        return Line(f"{what} could not be recorded, through no fault of yours. Tell whoever runs this.", "bad")
    if needed == 1:
        return Line(f"You have decided: {what}.", "good")
    rest = f"It now waits for {needed - given} more." if given < needed else "That decides it."
    return Line(f"Recorded: {what}, {given} of {needed}. {rest}", "good")


def _refused(
    request: Request,
    engine: Engine,
    person: Person,
    id: str,
    typed: Mapping[str, str],
    seen: Sighting,
    refusal: FsmError,
) -> Response:
    try:
        detail, event = _detail(engine, person, id), _event_in(typed)
    except NotFound:
        return page(request, "task_gone.html", 404, was_sent=True)
    problem = problem_of(refusal)
    return _task(
        request,
        engine,
        person,
        detail,
        problem.status,
        # The page says that it has changed, so from here on the person has seen that.
        seen=(detail.sighting if isinstance(refusal, VersionConflict) else seen).text,
        pressed=event,
        problem=problem,
        typed=typed,
        faults=task_form.marks(refusal, event, detail.fields.get(event, {})),
    )
