"""Public names are a promise. Adding one means adding its line to public_names.txt; no line may go."""

import enum
import inspect
import subprocess
import sys
from pathlib import Path

from pydantic import BaseModel

import fsm_engine
import fsm_engine.testing
import fsm_engine.web

MADE_BY_THE_ENGINE = ("AsyncAuditQuery", "AsyncEngine", "AsyncSelection", "AuditQuery", "Selection", "Worker")


def call(name, function):
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def described(name, thing):
    if not inspect.isclass(thing):
        yield call(name, thing)
    elif issubclass(thing, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value}" for member in thing)
    elif issubclass(thing, BaseModel):
        yield from (f"{name}.{field}" for field in thing.model_fields)
    elif issubclass(thing, Exception):
        yield f"{name}({thing.__base__.__name__})"
    else:
        if name not in MADE_BY_THE_ENGINE:
            yield call(name, thing)
        for member, value in inspect.getmembers(thing):
            if not member.startswith("_"):
                yield call(f"{name}.{member}", value) if callable(value) else f"{name}.{member}"


def public_names():
    modules = (fsm_engine, fsm_engine.testing, fsm_engine.web)
    return [
        line for module in modules for name in module.__all__ for line in described(name, getattr(module, name))
    ]


def test_the_public_names_are_those_promised():
    assert public_names() == Path(__file__).with_name("public_names.txt").read_text().splitlines()


def test_a_module_of_steps_loads_no_database_library():
    program = "import sys; from fsm_engine import step; print({'sqlalchemy', 'psycopg'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
