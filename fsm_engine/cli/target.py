"""The database and definitions that a command acts on, and the ways to open them."""

from __future__ import annotations

import logging
import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fsm_engine.cli.output import safe, say_aside
from fsm_engine.cli.program import program
from fsm_engine.cli.user_app import import_engine
from fsm_engine.errors import StorageError

if TYPE_CHECKING:
    from fsm_engine.definition.schema import Definition
    from fsm_engine.engine import Engine

log = logging.getLogger("fsm_engine")

_PASSWORD = re.compile(r"://[^/]*:.*@|password=", re.IGNORECASE)


@dataclass(frozen=True)
class Target:
    """Its fields are as they were typed, and None where the environment or a default applies."""

    db: str | None = None
    definitions: Path | None = None
    app: str | None = None

    @property
    def folder(self) -> Path:
        return self.definitions or Path(os.environ.get("FSM_DEFINITIONS") or "definitions")

    @property
    def has_definitions(self) -> bool:
        """A folder that the user named counts even if it is missing, so that its absence is reported."""
        return bool(self.definitions or os.environ.get("FSM_DEFINITIONS")) or self.folder.exists()

    @property
    def names_a_database(self) -> bool:
        return bool(self.db or self.app or os.environ.get("FSM_DATABASE_URL"))

    def open(
        self, *, may_upgrade: bool = False, notify: Sequence[str] | None = ()
    ) -> AbstractContextManager[Engine]:
        """Loads no definitions, and unless `may_upgrade` creates nothing.

        $FSM_NOTIFY is read only if `notify` is None, so that a bad sink cannot block an operator's command.
        """
        from fsm_engine.engine import Engine

        if self.app:
            return nullcontext(import_engine(self.app))
        return Engine(self.db, auto_upgrade=may_upgrade, notify=notify)

    @property
    def stored_processes(self) -> _StoredProcesses:
        return _StoredProcesses(self)

    @contextmanager
    def open_with_definitions(self, *, notify: Sequence[str] | None = ()) -> Iterator[Engine]:
        """With no definitions to register, the database must exist already and supplies them."""
        from fsm_engine.definition.loading.loader import examine_path

        registers = self.has_definitions and not self.app
        if registers:
            # First, so that a faulty definition leaves no new database behind.
            with redirect_stdout(sys.stderr):
                examine_path(self.folder, stored=self.stored_processes).raise_errors()
        try:
            opened = self.open(may_upgrade=registers, notify=notify)
        except StorageError as error:
            if registers or self.names_a_database:
                raise
            raise StorageError(f"{error}, and no ./definitions folder; `fsm init` creates one") from error
        with opened as engine:
            if registers:
                engine.load(self.folder)
            yield engine

    def open_for_a_worker(self) -> AbstractContextManager[Engine]:
        if not (self.app or self.has_definitions):
            log.warning("there is no ./definitions folder, so no step can run here; see --definitions")
        return self.open_with_definitions(notify=None)

    def command_line(self, command: str, *arguments: str, options: str = "") -> str:
        """A command on the same target, ready to paste into a shell. `options` are quoted already."""
        extras = [options] if options else []
        if self.app:
            extras += ["--app", shlex.quote(self.app)]
        if self.db:
            extras += ["--db", "URL" if _PASSWORD.search(self.db) else shlex.quote(self.db)]
        if self.definitions and command in ("check", "table", "run", "start", "worker"):
            extras += ["--definitions", shlex.quote(str(self.definitions))]
        elif command == "worker" and not (self.app or self.has_definitions):
            extras += ["--definitions", "PATH"]
        quoted = [shlex.quote(argument) for argument in arguments]
        looks_like_option = any(argument.startswith("-") for argument in arguments)
        return " ".join(
            [program(), command, *([*extras, "--", *quoted] if looks_like_option else quoted + extras)]
        )


@dataclass(frozen=True)
class _StoredProcesses:
    """Those that a `call` may name beside the files'. There may well be no database yet."""

    target: Target

    def processes(self) -> list[str]:
        try:
            with self.target.open() as engine:
                return engine.processes()
        except StorageError as error:
            if self.target.names_a_database:
                say_aside(safe(f"cannot look for called processes in the database: {error}"))
            return []

    def definition(self, process: str) -> Definition:
        with self.target.open() as engine:
            return engine.definition(process)
