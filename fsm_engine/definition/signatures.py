"""Step functions: what each accepts, and fitting stored arguments to it."""

import inspect
from collections.abc import Callable, Collection, Container, Iterator, Mapping
from contextlib import suppress
from types import AsyncGeneratorType, GeneratorType, ModuleType, SimpleNamespace
from typing import Any, get_type_hints

from pydantic import ValidationError

from fsm_engine.definition.fields import explain, explain_unquoted, show_declared, show_location
from fsm_engine.errors import InvalidInput
from fsm_engine.steps import PermanentError, is_transactional, marked_steps
from fsm_engine.support.text import did_you_mean, listing
from fsm_engine.values import Value, copy_value
from fsm_engine.values.hints import Hint
from fsm_engine.values.spelling import Ambiguous, Node

Steps = Mapping[str, Callable[..., Any]] | ModuleType

_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_NEVER_RUNS = "has `yield` in it, so calling it runs none of its code; return a list instead"


class InvalidArguments(PermanentError):
    """The step was not called, because its arguments do not fit."""


class InvalidStep(PermanentError):
    """The step's body did not run."""


class StepFunction:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name = name
        self.function = function
        self.is_transactional = is_transactional(function)
        self.is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        if any(map(_is_generator_function, (function, type(function).__call__))):
            raise InvalidInput(f"the step {name!r} {_NEVER_RUNS}")
        try:
            parameters = dict(inspect.signature(function).parameters)
        except (TypeError, ValueError):
            raise InvalidInput(f"the step {name!r} is not a Python function: {function!r:.60}") from None
        self.takes_context = parameters.pop("ctx", None) is not None
        self._takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        self._required = [
            name for name, each in parameters.items() if each.default is each.empty and each.kind not in _VARIADIC
        ]
        self._adapters = {
            name: _adapter(function, each) for name, each in parameters.items() if each.kind in _BY_NAME
        }
        self._taken: dict[tuple[object, ...], list[str]] = {}
        """For each call that has been found to fit: the arguments that it is given."""

    def accepts(self, name: str) -> bool:
        return name != "ctx" and (self._takes_any or name in self._adapters)

    def unknown(self, name: str) -> str:
        return f"the step {self.name!r} has no parameter {name!r}{did_you_mean(name, self._adapters)}"

    def missing(self, args: Container[str]) -> list[str]:
        return [
            f"the step {self.name!r} needs the argument {name!r}, which `args` does not give"
            for name in self._required
            if name not in args
        ]

    def misfits(self, names: Collection[str], *, takes_all: bool) -> list[str]:
        unknown = [self.unknown(name) for name in names if not self.accepts(name)] if takes_all else []
        return self.missing(names) + unknown

    def names(self) -> set[str]:
        """Its parameters, and the fields of the models that they are hinted with."""
        return {*self._adapters, *(name for hint in self._adapters.values() for name in _fields_in(hint))}

    def schema_of(self, name: str) -> Node | None:
        """pydantic's core schema of a parameter's hint, if that is enforced."""
        hint = self._adapters.get(name)
        with suppress(Exception):
            return hint.schema._root if hint else None
        return None

    def return_hint(self) -> Any:
        """`Any` unless it can be trusted: a decorator may return anything, and a class returns its instance."""
        function = getattr(self.function, "func", self.function)
        if not (inspect.isclass(function) or hasattr(function, "__wrapped__")):
            with suppress(Exception):
                signature = inspect.signature(function)
                if signature.return_annotation is not signature.empty:
                    return _resolved(function, signature.return_annotation)
        return Any

    def require_it_reads(self, args: Mapping[str, Value], names: Collection[str]) -> None:
        """Raises InvalidArguments if it would silently drop an argument or a field with one of these names."""
        dropped = {name for name in args if not self.accepts(name)}
        for name, value in args.items():
            if fields := _fields_in(self._adapters.get(name)):
                dropped |= {*_keys_in(value)} - fields
        if lost := sorted(dropped.intersection(names)):
            raise InvalidArguments(
                f"this worker's {self.name!r} would ignore {listing(lost)}, which newer code takes"
            )

    def require_it_ran(self, returned: object) -> None:
        """A decorator may hide a generator function, and hand back its generator unstarted. Raises InvalidStep."""
        if type(returned) in (GeneratorType, AsyncGeneratorType):
            code = getattr(returned, "gi_code", None) or getattr(returned, "ag_code", None)
            if code is getattr(inspect.unwrap(getattr(self.function, "func", self.function)), "__code__", None):
                raise InvalidStep(f"the step {self.name!r} {_NEVER_RUNS}")

    def convert(self, name: str, value: Value, *, quoting: bool = True) -> Any:
        """Raises InvalidArguments, which must not be `quoting` the value if it may be stored."""
        hint = self._adapters.get(name)
        if hint is None:
            return copy_value(value)
        try:
            return hint.read(value)
        except ValidationError as error:
            [first, *_] = error.errors(include_url=False)
            place = show_location(first["loc"]) if quoting else show_declared(first, hint.schema.names)
            why = explain(first) if quoting else explain_unquoted(first)
        except Ambiguous as error:
            place, why = "", str(error)
        except Exception as error:
            # A model's own validator may raise anything, and say anything.
            place, why = "", f"{error!r:.200}" if quoting else f"checking it raised {type(error).__name__}"
        # Out here, so that it has no context to print.
        raise InvalidArguments(f"the argument {name}{place} of {self.name!r}: {why}")

    def bind(self, args: Mapping[str, Value], *, takes_all: bool) -> dict[str, Any]:
        """The keywords to call it with. An undo or a lookup takes only the arguments that it names."""
        call = takes_all, *args
        if call not in self._taken:
            if misfits := self.misfits(args, takes_all=takes_all):
                raise InvalidArguments("; ".join(misfits))
            self._taken[call] = [name for name in args if self.accepts(name)]
        keywords = {}
        for name in self._taken[call]:
            keywords[name] = self.convert(name, args[name], quoting=False)
        return keywords


def step_functions(steps: Steps | None) -> dict[str, StepFunction]:
    """Every callable of a mapping, or the @step functions of a module."""
    found = marked_steps(steps) if isinstance(steps, ModuleType) else steps or {}
    if not isinstance(found, Mapping):
        raise InvalidInput(f"steps must be a mapping of names to functions, or a module, not {steps!r:.60}")
    return {name: StepFunction(name, function) for name, function in found.items()}


def _fields_in(hint: Hint | None) -> set[str]:
    # A model may name one that is never defined.
    with suppress(Exception):
        return {name for name in hint.schema.names if isinstance(name, str)} if hint else set()
    return set()


def _keys_in(value: Value) -> Iterator[str]:
    if type(value) is dict:
        yield from value
    for part in value.values() if type(value) is dict else value if type(value) is list else ():
        yield from _keys_in(part)


def _is_generator_function(function: object) -> bool:
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)


def _adapter(function: Callable[..., Any], parameter: inspect.Parameter) -> Hint | None:
    """None if there is no hint, or one that exists only for the type checker or that pydantic cannot enforce."""
    if parameter.annotation is parameter.empty:
        return None
    with suppress(Exception):
        return Hint(_resolved(function, parameter.annotation))
    return None


def _resolved(function: Callable[..., Any], annotation: object) -> Any:
    """One hint at a time, so that one which cannot be resolved leaves the others enforced."""
    namespace = getattr(inspect.unwrap(getattr(function, "func", function)), "__globals__", {})
    holder = SimpleNamespace(__annotations__={"hint": annotation})
    return get_type_hints(holder, namespace, include_extras=True)["hint"]
