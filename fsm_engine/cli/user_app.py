"""Finding the Engine that `--app module:name` points at."""

from __future__ import annotations

import importlib
import sys
import traceback
from contextlib import redirect_stdout
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import typer

from fsm_engine.errors import FsmError, InvalidInput
from fsm_engine.support.masking import masked

if TYPE_CHECKING:
    from fsm_engine.engine import Engine


def import_engine(reference: str) -> Engine:
    from fsm_engine.engine import Engine

    module_name, _, name = reference.partition(":")
    if not all(part.isidentifier() for part in [*module_name.split("."), *name.split(".")]):
        raise typer.BadParameter("write it as module:name, such as shop.flows:engine", param_hint="--app")
    module = _imported(module_name)
    try:
        engine: object = reduce(getattr, name.split("."), module)
    except AttributeError:
        engines = [key for key, value in vars(module).items() if isinstance(value, Engine)]
        hint = f"; did you mean {module_name}:{engines[0]}?" if engines else ""
        raise InvalidInput(f"--app: {module_name} has no {name!r}{hint}") from None
    if not isinstance(engine, Engine):
        raise InvalidInput(f"--app: {reference} is of type {type(engine).__name__}, not an Engine")
    return engine


def _imported(name: str) -> ModuleType:
    # An installed script does not have the current folder on its path.
    here = str(Path.cwd())
    if here not in sys.path:
        sys.path.insert(0, here)
    try:
        with redirect_stdout(sys.stderr):
            return importlib.import_module(name)
    except FsmError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        places = [f" ({frame.filename}:{frame.lineno})" for frame in frames if frame.name == "<module>"]
        cause = f"{type(error).__name__}: {masked(str(error))}{places[-1] if places else ''}"
        raise InvalidInput(f"--app: cannot import {name}: {cause}") from None
