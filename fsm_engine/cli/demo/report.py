"""The end of the demo: what to try next."""

import os
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

from rich.text import Text

from fsm_engine.cli.demo.folder import DemoFolder
from fsm_engine.cli.demo.narrator import say_heading
from fsm_engine.cli.output import safe, say


def suggest_commands(folder: DemoFolder, *, crashed: str, in_review: str) -> None:
    fsm, db = _fsm_command(), shlex.join(["--db", folder.url])
    definitions = shlex.join(["--definitions", str(folder.definitions)])
    # Otherwise the steps find the demo's ledger by themselves.
    is_moved = bool(os.environ.get(folder.ledger_variable))
    ledger = f"{folder.ledger_variable}={shlex.quote(str(folder.ledger))} " if is_moved else ""
    suggestions = {
        "List the orders:": [f"{fsm} list {db}"],
        "Read the timeline of the crash:": [f"{fsm} show {crashed} {db}"],
        "Approve the order that is waiting, and let a worker finish it:": [
            f"{fsm} fire {in_review} approved {db}",
            f"{ledger}{fsm} worker --until-idle {db} {definitions}",
        ],
        "See the state table behind it all:": [f"{fsm} table checkout {db} {definitions}"],
    }
    say_heading("Try next", f"The database, the ledger and the example definitions are in {folder.path}.")
    for purpose, commands in suggestions.items():
        say("", f"   {purpose}", *(Text(f"     {safe(command)}", "cyan") for command in commands))


def _fsm_command() -> str:
    """The shortest way to call this installation, whether or not its venv is activated."""
    script, on_path = Path(sysconfig.get_path("scripts")) / "fsm", shutil.which("fsm")
    if not script.is_file():
        return shlex.join([sys.executable, "-m", "fsm_engine"])
    if on_path and script.samefile(on_path):
        return "fsm"
    is_below = script.parent.parent.is_relative_to(Path.cwd())
    return shlex.quote(str(script.relative_to(Path.cwd()) if is_below else script))
