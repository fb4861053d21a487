"""Keeps an application's `alembic revision --autogenerate` off our tables, which it would otherwise drop.

Alembic loads this module whenever it is imported, so this imports next to nothing.
"""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import TYPE_CHECKING

from alembic.util import DispatchPriority, PriorityDispatchResult

if TYPE_CHECKING:
    from alembic.autogenerate.api import AutogenContext
    from alembic.operations.ops import UpgradeOps
    from alembic.runtime.plugins import Plugin

# Under Alembic's name, to be shown beside its "Detected removed table".
log = logging.getLogger("alembic.autogenerate.fsm_engine")


def setup(plugin: Plugin) -> None:
    plugin.add_autogenerate_comparator(_spare_our_tables, "autogenerate", priority=DispatchPriority.LAST)


def _spare_our_tables(context: AutogenContext, upgrade: UpgradeOps) -> PriorityDispatchResult:
    from alembic.operations.ops import DropTableOp

    from fsm_engine.store.tables import metadata

    # An older or a newer format has tables that this code does not know.
    dropped = {each.table_name for each in upgrade.ops if isinstance(each, DropTableOp)}
    ours = {*metadata.tables, "fsm_audit_log", *(name for name in dropped if name.startswith("fsm_"))}
    if spared := ours.intersection(getattr(each, "table_name", None) for each in upgrade.ops):
        log.info("Leaving fsm-engine's tables as they are: %s", ", ".join(sorted(spared)))
        upgrade.ops = [each for each in upgrade.ops if getattr(each, "table_name", None) not in spared]
    return PriorityDispatchResult.CONTINUE


class _IterableModule(ModuleType):
    """Up to 1.20.0, Alembic fails to import unless a plugin is a collection of modules. Later, it warns of one."""

    def __iter__(self) -> Iterator[ModuleType]:
        yield self


sys.modules[__name__].__class__ = _IterableModule
