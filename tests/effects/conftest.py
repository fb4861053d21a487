import sys
from types import ModuleType

import pytest

from fsm_engine.cli import main


@pytest.fixture(params=["same worker", "another worker"])
def anyone(request, engine, make_engine):
    """`engine`, and then a second one, which knows only what is in the database."""
    return engine if request.param == "same worker" else make_engine()


@pytest.fixture
def cli(engine, monkeypatch, capsys):
    """Runs `fsm` on `engine`, and so on the fake clock. Returns all that it printed."""
    app = ModuleType("the_app")
    app.engine = engine
    monkeypatch.setitem(sys.modules, "the_app", app)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("COLUMNS", "200")

    def run(*arguments, code=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            main([*arguments, "--app", "the_app:engine"])
        printed = "".join(capsys.readouterr())
        assert ending.value.code == code, printed
        return printed

    return run
