"""The database and definitions that a command acts on, and the ways to open them."""

from __future__ import annotations

import logging
import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from fsm_engine.cli.output import safe, say_aside
from fsm_engine.cli.program import program
from fsm_engine.cli.user_app import import_engine
from fsm_engine.errors import NotFound, StorageError
from fsm_engine.support.text import composed, did_you_mean, listing

if TYPE_CHECKING:
    from fsm_engine.definition.loading.loader import Findings
    from fsm_engine.definition.schema import Definition
    from fsm_engine.engine import Engine
    from fsm_engine.store.db.backend import Backend

log = logging.getLogger("fsm_engine")

_PASSWORD = re.compile(r"://[^/]*:.*@|password=", re.IGNORECASE)


@dataclass(frozen=True)
class Target:
    """Its fields are as they were typed, and None where the environment or a default applies."""

    db: str | None = field(default=None, repr=False)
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

        with telling_of_new_databases():
            if self.app:
                return nullcontext(import_engine(self.app))
            return Engine(self.db, auto_upgrade=may_upgrade, notify=notify)

    def open_without_keys(self) -> AbstractContextManager[Backend]:
        """For the commands that work on a database which an Engine might refuse to open."""
        from fsm_engine.store.db.connect import connect

        self.refuse_app("--app")
        return closing(connect(self.db, None, may_create=False, may_upgrade=False))

    def refuse_app(self, option: str) -> None:
        if self.app:
            raise typer.BadParameter(
                "give --db in place of --app, whose Engine opens the database as it is imported", param_hint=option
            )

    @property
    def stored_processes(self) -> _StoredProcesses:
        return _StoredProcesses(self)

    @contextmanager
    def open_for(self, process: str | None, *, notify: Sequence[str] | None = ()) -> Iterator[Engine]:
        """Registers that process and those that it calls, or with None every definition.

        With no definitions to register, the database must exist already and supplies them.
        """
        from fsm_engine import admin

        # First, so that a faulty definition or a mistyped name leaves no new database behind.
        findings = self._findings(process) if self.has_definitions and not self.app else None
        registers = findings is not None
        try:
            opened = self.open(may_upgrade=registers, notify=notify)
        except StorageError as error:
            if registers or self.names_a_database:
                raise
            raise StorageError(f"{error}, and no ./definitions folder; `fsm init` creates one") from error
        with opened as engine:
            if findings:
                admin.processes.register(engine, findings)
            yield engine

    def _findings(self, process: str | None) -> Findings:
        from fsm_engine.definition.loading.loader import examine_path

        with redirect_stdout(sys.stderr):
            findings = examine_path(self.folder, stored=self.stored_processes)
        findings.raise_errors()
        if process is None:
            return findings
        known = [each.definition.name for each in findings.processes]
        if composed(process) not in known and composed(process) not in (
            stored := self.stored_processes.processes()
        ):
            known = sorted({*known, *stored})
            hint = did_you_mean(process, known) or f"; the processes are: {listing(known)}"
            raise NotFound(f"there is no process {process!r}{hint}")
        return findings.narrowed_to(process)

    def open_for_a_worker(self) -> AbstractContextManager[Engine]:
        if not (self.app or self.has_definitions):
            log.warning("there is no ./definitions folder, so no step can run here; see --definitions")
        return self.open_for(None, notify=None)

    @contextmanager
    def open_for_a_server(self) -> Iterator[Engine]:
        """Registers the definitions that only external workers run, and imports no step code.

        A faulty file is only told of, since people need the Monitor most when something is wrong.
        """
        from fsm_engine import admin
        from fsm_engine.definition.loading.loader import examine_path
        from fsm_engine.limits import DEFAULT_LIMITS
        from fsm_engine.runtime.proving import proved

        with self.open(may_upgrade=True, notify=None) as engine:
            if self.has_definitions and not self.app:
                findings, _ = proved(examine_path(self.folder, with_steps=False, stored=engine), DEFAULT_LIMITS)
                for problem in (each for each in findings.problems if each.severity == "error"):
                    log.warning("not loaded: %s", problem)
                for process, steps in findings.with_both_kinds_of_step().items():
                    log.warning(
                        "not loaded: the process %r has external steps, but needs a Python function for %s. "
                        "Run a Python worker (`fsm worker`), or `fsm serve --worker`",
                        process,
                        listing(sorted(steps)),
                    )
                admin.processes.register(engine, findings.for_external_workers())
            yield engine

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


@contextmanager
def telling_of_new_databases() -> Iterator[None]:
    from fsm_engine.store.migrations import on_creation

    before = on_creation.set(lambda news: say_aside(safe(news)))
    try:
        yield
    finally:
        on_creation.reset(before)
