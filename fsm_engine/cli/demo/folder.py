"""The demo's folder: its database, its ledger and its copy of the examples."""

import re
import runpy
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from fsm_engine.errors import InvalidInput

_MARKER = ".fsm-demo"
_MARKER_TEXT = b"`fsm demo` made this folder, and replaces its own files here each time it runs.\n"
_SQLITE_SUFFIXES = ("", "-wal", "-shm", "-journal")
_MEANS_SOMETHING_IN_A_URL = re.compile(r"\?|%[0-9a-fA-F]{2}")


def example_files() -> list[Path]:
    cli = Path(__file__).resolve().parents[1]
    in_a_wheel, in_a_checkout = cli / "examples", cli.parents[1] / "definitions"
    folder = in_a_wheel if in_a_wheel.is_dir() else in_a_checkout
    return [*folder.glob("[!.]*.yaml"), *folder.glob("[!.]*.py")]


@dataclass(frozen=True)
class DemoFolder:
    path: Path

    @property
    def database(self) -> Path:
        return self.path / "fsm.db"

    @property
    def url(self) -> str:
        return f"sqlite:///{self.database}"

    @property
    def definitions(self) -> Path:
        return self.path / "definitions"

    @property
    def ledger(self) -> Path:
        """Beside the definitions, which is where they look for it by default."""
        return self.path / "ledger.db"

    @property
    def log(self) -> Path:
        return self.path / "workers.log"

    @property
    def ledger_variable(self) -> str:
        return str(self._ledger_module["PATH_VARIABLE"])

    def open_ledger(self) -> Any:
        """A Ledger of the examples. They are files rather than part of this package, so it has no type here."""
        return self._ledger_module["Ledger"](self.ledger)

    @cached_property
    def _ledger_module(self) -> dict[str, Any]:
        return runpy.run_path(str(self.definitions / "_ledger.py"))

    def start_afresh(self) -> None:
        """Replaces the files of an earlier run, and touches no others."""
        try:
            self._claim()
            examples = example_files()
            earlier = [Path(f"{file}{end}") for file in (self.database, self.ledger) for end in _SQLITE_SUFFIXES]
            for file in (*earlier, self.log, *(self.definitions / example.name for example in examples)):
                file.unlink(missing_ok=True)
            self.definitions.mkdir(exist_ok=True)
            for example in examples:
                shutil.copyfile(example, self.definitions / example.name)
        except OSError as error:
            raise self._refusal(f"cannot write {error.filename or self.path}: {error.strerror}") from None

    def _claim(self) -> None:
        if odd := _MEANS_SOMETHING_IN_A_URL.search(str(self.path.absolute())):
            raise self._refusal(f"{self.path.absolute()} has {odd[0]!r} in it, which a database URL would misread")
        if self.path.exists() and not self.path.is_dir():
            raise self._refusal(f"{self.path} is not a folder")
        self.path.mkdir(parents=True, exist_ok=True)
        marker = self.path / _MARKER
        if not any(self.path.iterdir()):
            marker.write_bytes(_MARKER_TEXT)
        elif not (marker.is_file() and marker.read_bytes() == _MARKER_TEXT):
            raise self._refusal(f"{self.path} is not empty, and the demo did not make it")
        elif self.definitions.is_symlink():
            raise self._refusal(f"{self.definitions} is now a link, to files that the demo did not make")

    @staticmethod
    def _refusal(why: str) -> InvalidInput:
        return InvalidInput(f"{why}; choose another folder with --dir")
