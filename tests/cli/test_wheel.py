"""What a user gets from `pip install`, away from any checkout."""

import os
import subprocess
import sys
import sysconfig
import venv
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def succeeds(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A new venv that has the wheel, and borrows its dependencies from the venv that runs the tests."""
    scratch = tmp_path_factory.mktemp("wheel")
    prefix = scratch / "venv"
    venv.create(prefix, symlinks=True)
    # An isolated build downloads the backend, so do without where it is at hand.
    isolation = ["--no-build-isolation"] if find_spec("hatchling") else []
    succeeds(sys.executable, "-m", "pip", "wheel", "--no-deps", *isolation, ROOT, cwd=scratch)
    [wheel] = scratch.glob("*.whl")
    python = prefix / "bin" / "python"
    succeeds(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", wheel, cwd=scratch)
    # A folder named in a .pth file has its own .pth files ignored, so the editable checkout stays out of reach.
    [packages] = prefix.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(f"{sysconfig.get_path('purelib')}\n{sysconfig.get_path('platlib')}\n")
    return prefix


def test_the_code_and_the_examples_come_from_the_wheel(installed, tmp_path):
    program = "from fsm_engine.cli.demo import folder as m; print(m.__file__, *m.example_files(), sep='\\n')"
    module, *examples = map(Path, succeeds(installed / "bin/python", "-c", program, cwd=tmp_path).splitlines())

    assert all(file.resolve().is_relative_to(installed.resolve()) for file in (module, *examples))
    assert {"checkout.yaml", "checkout.py", "_ledger.py"} <= {example.name for example in examples}
    for file in "py.typed", "web/templates/layout.html", "web/static/monitor.css":
        assert (module.parents[2] / file).is_file()


def test_demo_works_in_an_empty_folder(installed, tmp_path):
    output = succeeds(installed / "bin/fsm", "demo", cwd=tmp_path)

    assert "Charged twice: 0 of 6 orders" in output
    assert f"{installed / 'bin/fsm'} list --db sqlite:///fsm-demo/fsm.db" in output
    assert (tmp_path / "fsm-demo/fsm.db").is_file()


def test_init_and_check_work_in_an_empty_folder(installed, tmp_path):
    succeeds(installed / "bin/fsm", "init", cwd=tmp_path)

    assert list(tmp_path.glob("definitions/*.yaml"))
    assert succeeds(installed / "bin/fsm", "check", "--json", cwd=tmp_path).strip() == "[]"
