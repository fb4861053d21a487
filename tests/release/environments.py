"""New virtual environments, and the ways to install the engine into one."""

import os
import shutil
import signal
import subprocess
import sys
import tomllib
from contextlib import contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Enough for an install over a slow line.
PATIENCE = 600
PATIENCE_FOR_ALL_TESTS = 1800
# No setting of the shell may lead back to the checkout, or to someone's own database or sinks.
VARIABLES = {
    name: value for name, value in os.environ.items() if not name.startswith(("FSM_", "PYTHON", "PYTEST_"))
}


class Failure(Exception):
    pass


@contextmanager
def started(*command, cwd, **streams):
    """In a group of its own, so that the workers of a demo that hangs end with it."""
    with subprocess.Popen(
        command, cwd=cwd, env=VARIABLES, stdin=subprocess.DEVNULL, text=True, process_group=0, **streams
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def run(*command, cwd, code=0, patience=PATIENCE):
    """What it printed, on both streams."""
    with started(*command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        printed, _ = process.communicate(timeout=patience)
    if process.returncode != code:
        raise Failure(f"`{' '.join(map(str, command))}` exited with {process.returncode}, not {code}:\n{printed}")
    return printed


class Environment:
    def __init__(self, python, folder):
        self.folder = folder
        self.work = folder / "work"
        self.work.mkdir(parents=True)
        self.bin = folder / "venv" / "bin"
        run(python, "-m", "venv", self.bin.parent, cwd=folder)

    def run(self, program, *arguments, code=0):
        return run(self.bin / program, *arguments, cwd=self.work, code=code)

    def pip_install(self, requirement):
        self.run("pip", "install", "--quiet", requirement)

    def run_all_tests(self):
        """On the versions that are installed, which the tests' own requirements must not raise."""
        tools = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]["dev"]
        installed = self.run("pip", "list", "--format=freeze", "--disable-pip-version-check")
        (self.work / "installed.txt").write_text(installed)
        self.run("pip", "install", "--quiet", "--constraint=installed.txt", *tools)
        options = "--quiet", "--numprocesses=3", "--dist=worksteal"
        run(self.bin / "pytest", *options, cwd=ROOT, patience=PATIENCE_FOR_ALL_TESTS)


class Release:
    """The wheel of the working tree, and the address of its last commit."""

    def __init__(self, folder):
        self.uv = shutil.which("uv") or _installed_uv(folder / "uv")
        # By way of the source archive, which must therefore be whole too.
        run(self.uv, "build", "--python", sys.executable, "--out-dir", folder / "dist", ROOT, cwd=folder)
        [self.wheel] = (folder / "dist").glob("*.whl")
        self.commit = run("git", "rev-parse", "HEAD", cwd=ROOT).strip()
        self.is_committed = not run("git", "status", "--porcelain", cwd=ROOT)

    def install(self, environment, way, extras):
        name = f"fsm-engine[{','.join(extras)}]" if extras else "fsm-engine"
        if way == "git":
            address = f"git+{ROOT.as_uri()}@{self.commit}"
            # After a name, the pip that comes with Python 3.11 refuses an address with no host.
            named = f"{name} @ {address.replace('file://', 'file://localhost', 1)}"
            environment.pip_install(named if extras else address)
        elif way == "wheel":
            environment.pip_install(f"{name} @ {self.wheel.as_uri()}")
        else:
            self._install_the_lowest(environment, extras)
        environment.run("pip", "check")

    def _install_the_lowest(self, environment, extras):
        install = [self.uv, "pip", "install", "--python", environment.bin / "python"]
        # To uv a wheel's requirements are not direct, and it would take their newest. Hence pyproject.toml.
        declared = ["--requirements", ROOT / "pyproject.toml", *(f"--extra={extra}" for extra in extras)]
        # A release that is older than this Python may not compile on it, so take the first that has a wheel.
        lowest = ["--resolution=lowest-direct", "--only-binary=:all:", "--compile-bytecode"]
        run(*install, *lowest, *declared, cwd=environment.folder)
        run(*install, "--no-deps", "--compile-bytecode", self.wheel, cwd=environment.folder)


def _installed_uv(folder):
    environment = Environment(sys.executable, folder)
    environment.pip_install("uv")
    return environment.bin / "uv"
