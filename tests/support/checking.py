from fsm_engine.definition.checks import Draft
from fsm_engine.definition.checks.processes import Processes
from fsm_engine.limits import Limits


def checked(source):
    """The definition if it is sound, its steps aside. Its problems are left in `source`."""
    draft = Draft(source, Limits())
    return draft.check(None, Processes({draft.root.definition.name: draft.root} if draft.root else {}, None))
