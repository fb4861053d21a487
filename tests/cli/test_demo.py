import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from definitions._ledger import PATH_VARIABLE, Ledger
from fsm_engine import Engine, InvalidInput
from fsm_engine.cli.demo import run_demo
from fsm_engine.cli.demo.books import check_the_books
from fsm_engine.cli.demo.folder import DemoFolder
from fsm_engine.cli.demo.report import suggest_commands
from fsm_engine.cli.demo.worker import DemoFailed, WorkerProcess
from fsm_engine.testing import FakeClock

FSM = [sys.executable, "-m", "fsm_engine"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder_with_no_venv_activated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.defpath)
    monkeypatch.delenv(PATH_VARIABLE, raising=False)


@pytest.fixture
def home():
    home = DemoFolder(Path("fsm-demo"))
    home.start_afresh()
    return home


def succeeds(command):
    done = subprocess.run(command, shell=isinstance(command, str), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def suggested(output):
    return [line.strip() for line in output.splitlines() if " --db " in line]


def worker_pids(output):
    return [int(pid) for pid in re.findall(r"pid (\d+) starts", output)]


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_the_demo_balances_its_ledger_and_its_suggestions_work(tmp_path, monkeypatch):
    monkeypatch.setenv("FSM_DATABASE_URL", "sqlite:///not-the-demos.db")
    monkeypatch.setenv("FSM_DEFINITIONS", "not-the-demos")
    # Any engine that read this would refuse to start.
    monkeypatch.setenv("FSM_NOTIFY", "not-the-demos")
    folder = Path("it's [bold] here")

    output = succeeds([*FSM, "demo", "--dir", folder])
    monkeypatch.delenv("FSM_NOTIFY")

    assert f"killed with SIGKILL (status {-signal.SIGKILL})" in output
    assert "is left in the state charge, with 0 checkpoints" in output
    assert "issue_invoice, attempt 2: Unavailable; retry in" in output
    assert "charge_card, attempt 1: WorkerLost" in output
    assert "Charged twice: 0 of 6 orders" in output
    assert [is_running(pid) for pid in worker_pids(output)] == [False, False]
    ledger = Ledger(folder / "ledger.db")
    charged = sorted(charge.subject for charge in ledger.effects("charge"))
    assert charged == sorted(f"order-{n}" for n in (1, 2, 3, 5, 6, 7, 8, 9, 10))
    for operation, order in ("charge", "order-3"), ("refund", "order-7"):
        lost, repeat = ledger.calls(operation, order)
        assert (lost.outcome, repeat.outcome, repeat.key) == ("reply lost", "replayed", lost.key)
        assert output.count(lost.key) == 2
    undone = [effect.operation for effect in ledger.effects(subject="order-7")]
    assert undone == ["charge", "reservation", "release", "refund"]
    assert "the customer cancels it" in output
    assert "The ledger balances: 8412.15 taken - 88.00 refunded = 8324.15 owed." in output
    assert re.findall(r"\| ((?:Stuck|Recovered): .*)", output) == [
        "Stuck: 3 instances of 'checkout' in error (Unavailable) at 'charge'",
        "Recovered: 3 instances of 'checkout' no longer in error (Unavailable) at 'charge'",
    ]
    assert "fsm resume --process checkout --state charge --status error --error Unavailable" in output
    assert [call.outcome for call in ledger.calls("charge", "order-8")] == [*["unavailable"] * 3, "done"]
    before, after = ledger.calls("charge", "order-6")
    assert before.key == after.key
    assert output.count(before.key) == 2

    with Engine(DemoFolder(folder).url) as engine:
        states = {order.id: order.state for order in engine.instances()}
        assert (states.pop("order-4"), states.pop("order-5")) == ("declined", "review")
        assert (states.pop("order-7"), engine.get("order-7").status) == ("invoice", "cancelled")
        assert set(states.values()) == {"done"}
        assert (engine.alerts(), len(engine.alerts(open=False))) == ([], 3)
        assert engine.audit(trigger="resume", actor="operator").count() == 3

        listing, timeline, _, _, table = map(succeeds, suggested(output))

        assert "order-4" in listing
        assert "WorkerLost" in timeline
        assert "charge_card" in table
        assert engine.get("order-5").status == "completed"
    assert len(ledger.effects("invoice", "order-5")) == 1
    assert list(tmp_path.iterdir()) == [tmp_path / folder]


def test_the_suggested_worker_uses_the_demos_ledger_although_the_shell_names_another(home, monkeypatch, capsys):
    monkeypatch.setenv(PATH_VARIABLE, "another.db")
    with Engine(home.url) as engine:
        engine.load(home.definitions)
        engine.start("trial", {"account": "account-1"})
    suggest_commands(home, crashed="crashed", in_review="large")

    [worker] = [command for command in suggested(capsys.readouterr().out) if " worker " in command]
    succeeds(worker)

    assert len(Ledger(home.ledger).effects()) == 1
    assert not Path("another.db").exists()


def test_ctrl_c_leaves_no_process_and_no_traceback():
    with subprocess.Popen(
        [*FSM, "demo"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as demo:
        [pid] = next(filter(None, map(worker_pids, demo.stdout)))
        assert is_running(pid)
        demo.send_signal(signal.SIGINT)
        _, errors = demo.communicate()

    assert demo.returncode == 130
    assert "Traceback" not in errors
    assert not is_running(pid)


def test_a_worker_ends_by_itself_when_the_demo_is_gone(home):
    with WorkerProcess(home) as worker:
        worker._process.stdin.close()

        assert worker._process.wait(60) == 1
        assert "Traceback" not in home.log.read_text()
        with pytest.raises(DemoFailed, match=r"ended by itself.*workers\.log"):
            worker.check_alive()


def test_another_run_starts_afresh_and_keeps_the_users_files(home):
    as_made = contents(home.path)
    theirs = {home.path / "notes.txt": b"mine", home.definitions / "mine.yaml": b"name: mine"}
    for file in (home.database, Path(f"{home.database}-wal"), home.ledger, home.definitions / "checkout.yaml"):
        file.write_text("from the last run")
    for file, text in theirs.items():
        file.write_bytes(text)

    home.start_afresh()

    assert contents(home.path) == as_made | theirs


@pytest.mark.parametrize(
    ("folder", "why"),
    [
        ("project", "is not empty"),
        ("project/fsm.db", "is not a folder"),
        ("project/fsm.db/below", "cannot write"),
        ("project/fsm.db?", "would misread"),
        ("fsm-demo", "is now a link"),
    ],
)
def test_a_folder_that_is_not_the_demos_is_refused_untouched(tmp_path, home, folder, why):
    Path("project").mkdir()
    for name in ("fsm.db", "checkout.yaml"):
        Path("project", name).write_text("precious")
    home.definitions.rename("moved")
    home.definitions.symlink_to(tmp_path / "project")
    before = contents(tmp_path)

    with pytest.raises(InvalidInput, match=f"{why}.*--dir"):
        run_demo(Path(folder))

    assert contents(tmp_path) == before


@pytest.fixture
def shop(home):
    """Sound books: "sold" is charged, and "returned" is charged and refunded."""
    ledger = Ledger(home.ledger)
    ledger.fail("invoice", "returned", times=9)
    with Engine(home.url, clock=FakeClock()) as engine:
        engine.load(home.definitions)
        for id in "sold", "returned":
            engine.start("checkout", {"order_id": id, "amount": "10.00", "email": "a@example.com"}, id=id)
        engine.run_until_idle()
        engine.cancel("returned")
        engine.run_until_idle()
        check_the_books(engine, ledger)
        yield engine, ledger


@pytest.mark.parametrize(
    ("operation", "order", "fault"),
    [
        ("charge", "sold", "sold was charged 2 times"),
        ("charge", "nobody", "nobody was charged, and is no order"),
        ("refund", "sold", "sold owes 10.00, and was charged 10.00 and refunded 10.00"),
        ("refund", "returned", "returned owes 0.00, and was charged 10.00 and refunded 20.00"),
        ("reservation", "returned", "returned is cancelled, and still holds stock"),
    ],
)
def test_an_effect_too_many_fails_the_demo(shop, capsys, operation, order, fault):
    engine, ledger = shop
    charge = engine.get(order).steps["charge"] if operation == "refund" else {}
    ledger.serve(operation, order, "another key", honour_key=True, amount="10.00", **charge)
    capsys.readouterr()

    with pytest.raises(DemoFailed, match=fault):
        check_the_books(engine, ledger)
    assert "balances" not in capsys.readouterr().out


def test_a_refund_of_another_orders_charge_fails_the_demo(shop):
    engine, ledger = shop
    ledger.serve("refund", "returned", "another key", honour_key=True, **engine.get("sold").steps["charge"])

    with pytest.raises(DemoFailed, match="returned has a refund for a charge that is not its own"):
        check_the_books(engine, ledger)


def test_a_charge_that_the_engine_never_heard_of_and_did_not_refund_fails_the_demo(shop):
    engine, ledger = shop
    ledger.fail("charge", "lost", "reply lost")
    engine.start("checkout", {"order_id": "lost", "amount": "5.00", "email": "a@example.com"}, id="lost")
    engine.run_until_idle()
    engine.cancel("lost", undo=False)

    with pytest.raises(DemoFailed, match=r"lost owes 0\.00, and was charged 5\.00 and refunded 0\.00"):
        check_the_books(engine, ledger)


def test_an_unsound_database_fails_the_demo(shop, monkeypatch):
    engine, ledger = shop
    monkeypatch.setattr(engine, "verify", lambda: ["a record is missing"])

    with pytest.raises(DemoFailed, match="a record is missing"):
        check_the_books(engine, ledger)
