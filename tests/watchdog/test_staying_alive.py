"""The watchdog works wherever steps do, and stops when it is told to. Each test is a program of its own."""

import subprocess
import sys
import threading

import pytest

from tests.support.processes import PATIENCE
from tests.watchdog.test_sinks import STUCK, titles

PRELUDE = """
import _thread, os, signal, sys, threading
from fsm_engine import Engine, PermanentError, admin
from fsm_engine.worker import periodic

class Declined(PermanentError): ...

def decline():
    raise Declined

periodic.WATCHDOG_SECONDS = 0.05
states = {"a": {"run": "x", "next": "done"}, "done": {"end": "completed"}}

def failing(notify, name="p"):
    engine = Engine(sys.argv[1], notify=notify)
    engine.register({"name": name, "initial": "a", "states": states, "watchdog": {"error": 0}}, {"x": decline})
    engine.start(name)
    return engine
"""


def run(program, *arguments):
    command = [sys.executable, "-c", PRELUDE + program, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr


def test_a_worker_still_alerts_once_the_main_thread_has_returned(engine, url, web):
    program = """
worker = failing([sys.argv[2], lambda notification: worker.stop()]).worker()

def work():
    threading.main_thread().join()
    worker.run()

threading.Thread(target=work).start()
"""
    run(program, url, web.url)
    assert titles(web) == [STUCK]


def test_a_forked_child_notifies_after_its_parent_has(engine, url, web):
    program = """
first = failing(sys.argv[2], "earlier")
first.run_until_idle()
first.run_watchdog()
failing([]).run_until_idle()
if os.fork() == 0:
    signal.alarm(30)
    first.run_watchdog()
    os._exit(0)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    run(program, url, web.url)
    assert titles(web) == [STUCK.replace("'p'", "'earlier'"), STUCK]


@pytest.mark.parametrize("call", ["admin.running.watchdog_until_signalled(engine)", "engine.run_watchdog()"])
def test_ctrl_c_is_heard_though_it_ends_no_wait(tmp_path, call):
    """As on Windows, `interrupt_main` leaves the handler to run when the main thread next wakes by itself."""
    program = f"""
def sink(notification):
    _thread.interrupt_main()
    if {call!r}.startswith("engine"):
        threading.Event().wait()

engine = failing(sink)
engine.run_until_idle()
try:
    {call}
except KeyboardInterrupt:
    pass
"""
    run(program, f"sqlite:///{tmp_path / 'fsm.db'}")


def test_deliveries_go_on_after_a_time_with_no_thread_to_spare(engine, messages, monkeypatch, clock):
    engine.register({"name": "p", "initial": "a", "states": {"a": {"on": {"go": "z"}}, "z": {"end": "completed"}}})
    engine.start("p")
    clock.advance("1d")

    def refuse(thread):
        if thread.name == "fsm-notify":
            raise RuntimeError("can't start new thread")
        start(thread)

    start = threading.Thread.start
    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(threading.Thread, "start", refuse)
        engine.run_watchdog()
    engine.run_watchdog()
    assert len(messages) == 1
