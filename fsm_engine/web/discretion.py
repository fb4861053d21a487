"""What a command's answer tells a caller who may not read."""

from fsm_engine.errors import FsmError
from fsm_engine.models import Instance
from fsm_engine.web.callers import Caller

# Those that are told are listed, so that a new field is withheld.
_TOLD = (
    "id",
    "process",
    "revision",
    "status",
    "reason",
    "state",
    "version",
    "created_at",
    "updated_at",
    "erased_at",
)
_EMPTY = ("input", "vars", "steps", "labels")


def told(caller: Caller, instance: Instance) -> Instance:
    """It keeps its shape, so that one client serves every token."""
    if caller.may("read"):
        return instance
    required = [name for name, field in Instance.model_fields.items() if field.is_required()]
    blank: dict[str, object] = {name: {} if name in _EMPTY else None for name in required}
    return Instance.model_validate(blank | {name: getattr(instance, name) for name in _TOLD})


def refusal(caller: Caller, error: FsmError) -> FsmError:
    """A guard that does not hold tells of the values that it reads, and so does an expression that fails."""
    if error.discreet and not caller.may("read"):
        error.args = (error.discreet,)
    return error
