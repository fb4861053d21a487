"""A credential that an exception quotes is in nothing that is stored, logged or sent."""

import logging
import re
from pathlib import Path

import fsm_engine
from fsm_engine.cli.output import logging_to_stderr
from tests.support.processes import Declined, Script, run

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


def test_every_logger_of_the_engine_masks_messages_and_exceptions(caplog):
    source = "".join(file.read_text() for file in Path(fsm_engine.__file__).parent.rglob("*.py"))
    names = set(re.findall(r'getLogger\("(fsm_engine.*?)"\)', source))
    for name in names:
        logging.getLogger(name).error("calling %s", URL, exc_info=OSError(URL))
    assert caplog.text.count(MASKED) == 2 * len(names) > 0
    assert "hunter2" not in repr([vars(record) for record in caplog.records])


def test_a_record_with_nothing_to_mask_keeps_its_arguments_and_its_exception(caplog):
    error = OSError("down")
    logging.getLogger("fsm_engine.step").error("calling %s", "the bank", exc_info=error)
    (record,) = caplog.records
    assert (record.args, record.exc_info[1]) == (("the bank",), error)


def test_the_command_line_masks_what_other_libraries_log(capsys):
    with logging_to_stderr():
        logging.getLogger("httpx").info("HTTP Request: GET %s", URL)
    assert capsys.readouterr().err.endswith(f"HTTP Request: GET {MASKED}\n")
