"""What a newcomer would try after installing. Each check has an empty folder, and only the installed commands."""

import json
import re
import subprocess
import time
from urllib.request import ProxyHandler, build_opener

from tests.release.environments import Failure, started
from tests.support import postgres

PATIENCE = 60
A_USERS_TEST = """
def test_a_greeting_waits(fsm):
    fsm.load("definitions")
    greeting = fsm.start("greeting")
    fsm.run_until_idle()
    assert fsm.get(greeting.id).state == "review"
"""
WITH_A_KEY = """
from fsm_engine import Engine

with Engine("sqlite:///secret.db", keys=["A" * 43]) as engine:
    engine.register({"name": "p", "initial": "done", "states": {"done": {"end": "completed"}}})
    name = engine.get(engine.start("p", {"name": "kim"}).id).input["name"]
print(name, b'"kim"' in open("secret.db", "rb").read())
"""
WITH_HOLIDAYS = """
name: due
calendar: {timezone: Europe/Berlin, holidays: DE-BY}
initial: done
states:
  done: {end: completed, output: '=str(add_workdays("2030-12-24", 1))'}
"""


def expect(wanted, printed):
    if wanted not in printed:
        raise Failure(f"expected {wanted!r} in:\n{printed}")
    if alarm := re.search(r"Traceback \(most recent call last\)|\w+Warning: ", printed):
        raise Failure(f"did not expect {alarm[0]!r} in:\n{printed}")


def help_is_shown(environment):
    expect("Usage", environment.run("fsm", "--help"))
    expect("--input", environment.run("fsm", "start", "--help"))
    expect("No such option", environment.run("fsm", "start", "--unheard-of", code=2))
    expect("Missing argument", environment.run("fsm", "show", code=2))


def the_demo_runs(environment):
    try:
        expect("Charged twice: 0 of 6 orders", environment.run("fsm", "demo"))
    except Failure as failure:
        logs = [log.read_text() for log in environment.work.glob("fsm-demo/*.log")]
        raise Failure("\n".join([str(failure), *logs])) from None


def steps_run_on_postgres(environment, server):
    environment.run("fsm", "init")
    with postgres.empty_database(server) as url:
        for command in "run greeting --id g", "fire g approved", "worker --until-idle", "verify":
            environment.run("fsm", *command.split(), "--db", url)
        shown = json.loads(environment.run("fsm", "show", "g", "--json", "--db", url))
    if (shown["status"], shown["output"]) != ("completed", "Hello, world!"):
        raise Failure(f"the greeting did not complete: {shown}")


def postgres_asks_for_its_extra(environment, server):
    with postgres.empty_database(server) as url:
        expect("`postgres` extra", environment.run("fsm", "upgrade", "--db", url, code=1))


def the_monitor_draws_a_diagram(environment):
    environment.run("fsm", "init")
    environment.run("fsm", "run", "greeting", "--id", "g")
    log = environment.work / "serve.log"
    command = environment.bin / "fsm", "serve", "--port", "0"
    with (
        log.open("w") as file,
        started(*command, cwd=environment.work, stdout=file, stderr=subprocess.STDOUT) as server,
    ):
        address = _address_of(server, log)
        for path, wanted in {
            "/": "greeting",
            "/processes/greeting": '<path class="line" d="M',
            "/instances/g": '<path class="line" d="M',
            "/static/monitor.css": ".card",
            "/static/figures.css": ".diagram",
            "/api/v1/instances/g": '"review"',
            "/api/v1/openapi.json": '"paths"',
            "/metrics": "fsm_instances",
        }.items():
            try:
                with build_opener(ProxyHandler({})).open(address + path, timeout=PATIENCE) as response:
                    expect(wanted, response.read().decode())
            except OSError as error:
                raise Failure(f"{path}: {error}\n{log.read_text()}") from None
        server.terminate()
        if server.wait(PATIENCE) != 0:
            raise Failure(f"the server exited with {server.returncode}:\n{log.read_text()}")
    expect(address, log.read_text())


def _address_of(server, log):
    deadline = time.monotonic() + PATIENCE
    while not (found := re.search(r"Monitor is at (\S+?)/?;", log.read_text())):
        if server.poll() is not None or time.monotonic() > deadline:
            raise Failure(f"the server did not start:\n{log.read_text()}")
        time.sleep(0.1)
    return found[1]


def the_monitor_asks_for_its_extra(environment):
    expect("fsm-engine[web]", environment.run("fsm", "serve", "--port", "0", code=1))


def holidays_are_days_off(environment):
    _define_with_holidays(environment)
    expect("2030-12-27T00:00:00+01:00", environment.run("fsm", "run", "due", "--json"))


def holidays_ask_for_their_extra(environment):
    _define_with_holidays(environment)
    expect("fsm-engine[holidays]", environment.run("fsm", "check", code=1))


def _define_with_holidays(environment):
    environment.run("fsm", "init")
    (environment.work / "definitions" / "due.yaml").write_text(WITH_HOLIDAYS)


def values_are_encrypted(environment):
    expect("kim False", environment.run("python", "-c", WITH_A_KEY))


def keys_ask_for_their_extra(environment):
    handling = (
        "import fsm_engine, sys\ntry: exec(sys.argv[1])\nexcept fsm_engine.StorageError as error: sys.exit(error)"
    )
    expect("`encryption` extra", environment.run("python", "-c", handling, WITH_A_KEY, code=1))


def pytest_loads_the_plugin(environment):
    """Every suite in the environment loads it, whether or not it uses the engine."""
    environment.pip_install("pytest")
    environment.run("fsm", "init")
    (environment.work / "test_unrelated.py").write_text("def test_nothing():\n    pass\n")
    (environment.work / "test_greeting.py").write_text(A_USERS_TEST)
    expect("2 passed", environment.run("pytest", "-W", "error"))
