"""Installs the engine as a stranger would, on each Python that it supports, and tries it there.

It needs git, PostgreSQL and a package index. It installs uv if that is not on the PATH; uv does not read pip's
settings, so name a private index in UV_DEFAULT_INDEX too.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tests.release import checks
from tests.release.environments import ROOT, Environment, Failure, Release, run
from tests.support import postgres


class Cell(NamedTuple):
    python: str
    way: str
    extras: tuple[str, ...] = ()
    runs_all_tests: bool = False

    @property
    def name(self):
        return "-".join([self.python, self.way, *self.extras])


# Each Python meets each way of installing. Each of those six meets each extra, both present and absent.
CELLS = [
    Cell("3.11", "wheel"),
    Cell("3.11", "git", ("encryption", "holidays", "postgres")),
    Cell("3.11", "lowest", ("encryption", "holidays", "postgres", "web"), runs_all_tests=True),
    Cell("3.12", "wheel", ("encryption", "holidays", "postgres", "web")),
    Cell("3.12", "git", ("web",)),
    Cell("3.12", "lowest"),
    Cell("3.13", "wheel", ("web",)),
    Cell("3.13", "git"),
    Cell("3.13", "lowest", ("encryption", "holidays", "postgres", "web")),
]


def identify(*python, cwd):
    """Such as ("3.12", its path). Only running it tells: a version manager's shim chooses by the folder."""
    program = "import sys; print('%d.%d' % sys.version_info[:2], sys.executable)"
    version, path = run(*python, "-c", program, cwd=cwd).splitlines()[-1].split(" ", 1)
    return version, path


def find_pythons(given, versions, uv, folder):
    found = {}
    for python in given:
        if not (path := shutil.which(python)):
            raise Failure(f"{python} is not a program")
        version, path = identify(Path(path).absolute(), cwd=ROOT)
        found[version] = path
    for version in sorted(versions - found.keys()):
        try:
            # uv takes one from the PATH if it can, and otherwise downloads it.
            _, found[version] = identify(uv, "run", "--no-project", "--python", version, "python", cwd=folder)
        except Failure as failure:
            raise Failure(f"no Python {version}: put it on the PATH, or name it in PYTHONS\n{failure}") from None
    return found


def checks_of(cell, server):
    on_postgres = checks.steps_run_on_postgres if "postgres" in cell.extras else checks.postgres_asks_for_its_extra
    return {
        "help": checks.help_is_shown,
        "demo": checks.the_demo_runs,
        "postgres": partial(on_postgres, server=server),
        "web": checks.the_monitor_draws_a_diagram
        if "web" in cell.extras
        else checks.the_monitor_asks_for_its_extra,
        "holidays": checks.holidays_are_days_off
        if "holidays" in cell.extras
        else checks.holidays_ask_for_their_extra,
        "encryption": checks.values_are_encrypted
        if "encryption" in cell.extras
        else checks.keys_ask_for_their_extra,
        # Last, as they install pytest, whose requirements could hide one that we forgot to declare.
        "pytest": checks.pytest_loads_the_plugin,
        **({"tests": Environment.run_all_tests} if cell.runs_all_tests else {}),
    }


def failures_of(cell, python, release, server, folder):
    try:
        environment = Environment(python, folder)
        release.install(environment, cell.way, cell.extras)
    except (Failure, subprocess.TimeoutExpired) as failure:
        return {"install": failure}
    failures = {}
    for name, check in checks_of(cell, server).items():
        environment.work = folder / name
        environment.work.mkdir()
        try:
            check(environment)
        except (Failure, subprocess.TimeoutExpired, ValueError) as failure:
            failures[name] = failure
    return failures


def count_failed(cells, given, folder):
    release = Release(folder)
    pythons = find_pythons(given, {cell.python for cell in cells}, release.uv, folder)
    if not release.is_committed:
        print(f"The git cells install {release.commit[:7]}, without the changes that are not committed.")
    failed = 0
    with postgres.server_url(syncs=False) as server:
        for cell in cells:
            began = time.monotonic()
            failures = failures_of(cell, pythons[cell.python], release, server, folder / cell.name)
            print(
                f"{cell.name:45} {'FAILED' if failures else 'ok':6} {time.monotonic() - began:4.0f} s", flush=True
            )
            for name, failure in failures.items():
                print(f"--- {name}: {failure}", flush=True)
            failed += bool(failures)
            shutil.rmtree(folder / cell.name)
    return failed


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.release.matrix", description=__doc__)
    parser.add_argument(
        "pythons", nargs="*", metavar="PYTHON", help="used in place of those that uv finds or fetches"
    )
    parser.add_argument("--only", default="", metavar="TEXT", help="the cells whose names have it, such as lowest")
    arguments = parser.parse_args()
    if not (cells := [cell for cell in CELLS if arguments.only in cell.name]):
        parser.error(f"the cells are {', '.join(cell.name for cell in CELLS)}")
    try:
        if not postgres.is_available():
            raise Failure(postgres.MISSING)
        with tempfile.TemporaryDirectory(prefix="fsm-release-") as folder:
            failed = count_failed(cells, arguments.pythons, Path(folder))
    except Failure as failure:
        sys.exit(f"error: {failure}")
    print(f"{len(cells) - failed} of {len(cells)} cells passed")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
