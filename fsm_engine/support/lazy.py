"""Public names that are imported on first use.

So a module of steps and `fsm --help` load no database library, and the pytest plugin loads nothing at all.
"""

import importlib
from collections.abc import Callable, Mapping
from typing import Any


def exports(
    namespace: dict[str, Any], by_module: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], Any]]:
    """A package's `__getattr__` and `__dir__`. `by_module` has the names of each module, parted by spaces."""
    package, homes = (
        namespace["__name__"],
        {name: home for home, names in by_module.items() for name in names.split()},
    )

    def get(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{homes[name]}"), name)

    return get, lambda: sorted({*namespace, *homes})
