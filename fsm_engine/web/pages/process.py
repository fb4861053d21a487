"""One process: where its instances are, its table, and its revisions."""

from collections import Counter

from fastapi import APIRouter, Request, Response

from fsm_engine import admin
from fsm_engine.definition.diagram import table_sections
from fsm_engine.models import Status
from fsm_engine.web.drawing import draw
from fsm_engine.web.given import Segment, TheEngine
from fsm_engine.web.rendering import page

router = APIRouter()


@router.get("/processes/{name}")
def process(request: Request, engine: TheEngine, name: Segment, revision: int | None = None) -> Response:
    """Unless a revision is asked for, the current table is shown with the instances of every revision on it."""
    facts = admin.process_facts(engine, name, revision)
    sections = {section.state: section for section in table_sections(facts.definition)}
    live, failed, by_revision = Counter[str](), Counter[str](), Counter[int]()
    state_at = {}
    for each in facts.occupancy:
        by_revision[each.revision] += 0 if each.path else each.instances
        if revision in (None, each.revision):
            # A branch that is just work has one section, which goes by the branch's own path.
            place = each.path if each.path in sections else "/".join(filter(None, (each.path, each.state)))
            state_at[place] = each.state
            live[place] += each.instances
            failed[place] += each.instances if each.status == Status.ERROR else 0
    return page(
        request,
        "process.html",
        facts=facts,
        definition=facts.definition,
        only_revision=revision,
        drawing=draw(facts.definition),
        sections=sections.values(),
        state_at=state_at,
        live=live,
        failed=failed,
        by_revision=by_revision,
        now=admin.now(engine),
    )
