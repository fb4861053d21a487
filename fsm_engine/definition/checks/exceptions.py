"""Finding the exception classes that a definition's error names may stand for."""

import builtins
import inspect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from types import ModuleType

from fsm_engine.definition.signatures import StepFunction

ByName = Mapping[str, set[type]]


class Exceptions:
    def __init__(self, steps: Iterable[StepFunction]) -> None:
        self._steps = list(steps)

    @cached_property
    def near(self) -> ByName:
        """The built-in ones, those of the steps' modules, and those of the modules that these import by name."""
        namespaces = [vars(builtins)]
        modules = {inspect.getmodule(getattr(step.function, "func", step.function)) for step in self._steps}
        for module in filter(None, modules):
            imported = [value for value in vars(module).values() if type(value) is ModuleType]
            namespaces += [vars(each) for each in (module, *imported)]
        return _by_name(each for namespace in namespaces for each in _exceptions_in(namespace))

    @cached_property
    def loaded(self) -> ByName:
        """All that this process has defined."""
        found: set[type] = set()
        frontier: list[type] = [BaseException]
        while frontier:
            subclasses: set[type] = set(type.__subclasses__(frontier.pop())) - found
            found |= subclasses
            frontier += subclasses
        return _by_name(found)


def _exceptions_in(namespace: Mapping[str, object]) -> Iterator[type]:
    for value in list(namespace.values()):
        # `type` first, because `isinstance` would wake a lazy proxy.
        if issubclass(type(value), type) and isinstance(value, type) and issubclass(value, BaseException):
            yield from (base for base in value.__mro__ if issubclass(base, BaseException))


def _by_name(classes: Iterable[type]) -> ByName:
    found = defaultdict(set)
    for each in classes:
        found[each.__name__].add(each)
    return dict(found)
