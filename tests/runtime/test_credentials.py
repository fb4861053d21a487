"""A credential that an exception quotes is in nothing that is stored, logged or sent."""

import logging
import re
from pathlib import Path

import pytest

import fsm_engine
from fsm_engine.cli.output import logging_to_stderr
from fsm_engine.support import masking
from tests.support.processes import Declined, Script, register, run

URL, MASKED = "https://svc:hunter2@host/v1?api_key=hunter2", "https://***@host/v1?api_key=***"
ONCE = {"work": {"run": "work", "retry": {"attempts": 1}, "next": "done"}}


def test_an_error_is_stored_logged_and_sent_without_its_credentials(make_engine, caplog):
    def work():
        error = OSError(f"503 from {URL}")
        error.add_note(f"noted {URL}")
        raise error from ExceptionGroup("tries", [ValueError(f"grouped {URL}")])

    sent = []
    engine = make_engine(notify=[sent.append])
    error = run(engine, ONCE, {"work": work}, watchdog={"error": 0}).error
    (alert,) = engine.run_watchdog()

    assert error.message == f"503 from {MASKED}"
    assert f"noted {MASKED}" in error.traceback and f"grouped {MASKED}" in error.traceback
    for text in repr(error), repr(engine.history("i")), alert.message, sent[0].text, caplog.text:
        assert MASKED in text and "hunter2" not in text


def test_a_catch_reads_the_masked_message(engine):
    catch = {"Declined": {"to": "done", "set": {"why": "=error.message"}}}
    states = {"work": {"run": "work", "catch": catch, "next": "done"}}
    assert run(engine, states, {"work": Script(Declined(URL))}, vars={"why": ""}).vars == {"why": MASKED}


def test_a_long_message_is_masked_before_it_is_cut(engine):
    error = run(engine, ONCE, {"work": Script(OSError(f"{'. ' * 20_000}token={'hunter2' * 3_000} end"))}).error
    assert error.message.endswith("token=*** end")
    assert "hunter2" not in error.traceback


def test_only_the_start_of_a_huge_message_is_read_and_the_traceback_keeps_its_end(engine, monkeypatch):
    def work():
        raise Declined("gave up") from OSError(f"503 from {URL} {'. ' * 1_000_000}token={'hunter2' * 100_000}")

    read, masked = [], masking.masked
    monkeypatch.setattr(masking, "masked", lambda text: read.append(len(text)) or masked(text))
    error = run(engine, ONCE, {"work": work}).error
    assert error.traceback.endswith("Declined: gave up\n") and MASKED in error.traceback
    assert "hunter2" not in error.traceback and 100_000 < sum(read) < 300_000


@pytest.mark.parametrize("name", ["InvalidCredentials", "InvalidToken", "MissingApiKey", "WrongPassword"])
def test_ids_and_the_names_of_classes_are_not_taken_for_credentials(make_engine, capsys, name):
    engine, id, message = make_engine(), "reset-password:42?token=7", "account-17 is locked"
    register(engine, ONCE, {"work": Script(type(name, (Declined,), {})(message))}, watchdog={"error": 0})
    with logging_to_stderr():
        engine.start("p", id=id)
        engine.run_until_idle()
        engine.run_watchdog()
    logged = capsys.readouterr().err
    assert engine.get(id).error.traceback.endswith(f"{name}: {message}\n")
    assert f"({name}: {message!r})" in logged and f"Why: {name}: {message!r}" in logged
    assert f"fsm show {id!r}" in logged and "***" not in logged


def test_nor_is_the_id_of_a_cancelled_branch(make_engine):
    messages = []
    engine = make_engine(notify=[messages.append])
    states = {"each": {"for_each": [1], "do": {"run": "work"}, "next": "done"}}
    register(engine, states, {"work": Script(ConnectionError())}, watchdog={"error": 0})
    engine.start("p", id="token=7")
    engine.run_until_idle()
    [branch] = [each.id for each in engine.instances(branches=True) if each.id != "token=7"]
    engine.cancel(branch)
    engine.run_until_idle()
    engine.run_watchdog()
    for text in engine.get("token=7").error.message, messages[-1].text:
        assert f"{branch!r} was cancelled" in text and "***" not in text


def test_every_logger_of_the_engine_masks_messages_and_exceptions(caplog):
    source = "".join(file.read_text() for file in Path(fsm_engine.__file__).parent.rglob("*.py"))
    names = set(re.findall(r'getLogger\("(fsm_engine.*?)"\)', source))
    for name in names:
        logging.getLogger(name).error("calling %s", OSError(URL), exc_info=OSError(URL))
    assert caplog.text.count(MASKED) == 2 * len(names) > 0
    assert "hunter2" not in repr([vars(record) for record in caplog.records])


def test_all_that_a_step_logs_is_masked_but_for_its_id(engine, capsys):
    register(engine, ONCE, {"work": lambda ctx: ctx.log.info("calling %s", URL)})
    engine.start("p", id="token=7")
    with logging_to_stderr():
        engine.run_until_idle()
    assert f"'token=7': calling {MASKED}\n" in capsys.readouterr().err


def test_a_record_with_nothing_to_mask_keeps_its_arguments_and_its_exception(caplog):
    error = OSError("down")
    logging.getLogger("fsm_engine.step").error("calling %s", "the bank", exc_info=error)
    (record,) = caplog.records
    assert (record.args, record.exc_info[1]) == (("the bank",), error)


def test_the_command_line_masks_what_other_libraries_log(capsys):
    with logging_to_stderr():
        logging.getLogger("httpx").info("HTTP Request: GET %s", URL)
    assert capsys.readouterr().err.endswith(f"HTTP Request: GET {MASKED}\n")
