"""What the lists share: reading their filters as people type them, marking a bad one in place, and paging."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from fastapi import Request
from pydantic import ValidationError

from fsm_engine import admin
from fsm_engine.engine import Engine
from fsm_engine.errors import InvalidInput, NotFound
from fsm_engine.queries.paging import Query, Sheet
from fsm_engine.support.text import tidied
from fsm_engine.web import faults
from fsm_engine.web.filters import InQuery
from fsm_engine.web.problems import problem_of

Item = TypeVar("Item")
View = TypeVar("View", bound=InQuery)

PAGE_SIZE = 50
_STATES = ("state", "from_state", "to_state")
_PLACES = {
    "labels": "label",
    "write a label": "label",
    "a label's name": "label",
    "there is no instance": "instance",
}


class Paged(InQuery):
    cursor: str | None = None
    back: bool = False
    """Whether the page ends at `cursor`, instead of beginning there."""

    def sheet(self, query: Query[Item], *, newest_first: bool) -> Sheet[Item]:
        return admin.selections.sheet(
            query, PAGE_SIZE, self.cursor, newest_first=newest_first, turns_back=self.back
        )


def search(
    request: Request, engine: Engine, model: type[View], find: Callable[[View], dict[str, Any]]
) -> tuple[int, dict[str, Any]]:
    """The status and the values of the page. `find` gives a Sheet as `found`, and whatever else the page needs."""
    query = request.query_params
    typed = {name: query.getlist(name) if name == "label" else query[name] for name in query}
    tidy = {name: value if isinstance(value, list) else tidied(value).strip() for name, value in typed.items()}
    # A name may really end in a space, so it is first looked for as it was typed.
    status, values = _try(model, typed, find)
    if tidy != typed and not (status == 200 and values["found"].items):
        status, values = _try(model, tidy, find)
    if status == 200 and not values["found"].items:
        given = values["given"]
        states = {name: given[name] for name in _STATES if name in given}
        values["faults"] = admin.processes.unknown_names(engine, given.get("process"), **states)
    return status, {"processes": engine.processes(), "now": admin.context.now(engine), **values}


def _try(
    model: type[View], typed: Mapping[str, Any], find: Callable[[View], dict[str, Any]]
) -> tuple[int, dict[str, Any]]:
    given = {name: value for name, value in typed.items() if value}
    try:
        view = _validated(model, given)
        return 200, {"given": view.keywords(), **find(view)}
    except (InvalidInput, NotFound) as error:
        refusal = InvalidInput(str(error)) if isinstance(error, NotFound) else error
        marked = faults.by_field(refusal, {name: name for name in model.model_fields} | _PLACES)
        return 422, {"given": given, "problem": problem_of(refusal), "faults": marked}


def _validated(model: type[View], given: dict[str, Any]) -> View:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise faults.Faults(
            {str(each["loc"][0]): f"{each['loc'][0]}: {each['msg']}" for each in error.errors()}
        ) from None
