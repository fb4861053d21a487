"""The extras may be absent, and a process that sends no notification should not wait for apprise to load."""

import subprocess
import sys

import pytest

WEB = {"anyio", "fastapi", "itsdangerous", "jinja2", "pygraphviz", "starlette", "uvicorn"}
POSTGRES = {"asyncpg", "psycopg", "psycopg2", "psycopg_binary"}
NOTIFICATIONS = {"apprise", "requests"}
OTHER_EXTRAS = {"cryptography", "holidays"}
PROGRAMS = {
    # Modules only accumulate, so this answers for the bare import too.
    "import": "import fsm_engine; from fsm_engine import Engine",
    "help": "import runpy; sys.argv[1:] = ['--help']; runpy.run_module('fsm_engine', run_name='__main__')",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_no_extra_and_no_notification_library_is_loaded(name):
    program = f"import atexit, sys; atexit.register(lambda: print(*sys.modules)); {PROGRAMS[name]}"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()[-1].split()

    assert {"import": "fsm_engine.engine", "help": "fsm_engine.cli.app"}[name] in modules
    assert {module.partition(".")[0] for module in modules} & (
        WEB | POSTGRES | NOTIFICATIONS | OTHER_EXTRAS
    ) == set()


def test_alembic_loads_our_plugin_and_next_to_nothing_with_it():
    program = "import sys, alembic; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-W", "error", "-c", program], text=True).split())

    assert {module.removeprefix("fsm_engine") for module in modules if module.startswith("fsm_engine")} == {
        "",
        ".store",
        ".store.alembic_plugin",
        ".support",
        ".support.lazy",
    }
