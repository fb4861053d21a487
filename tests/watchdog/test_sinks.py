"""Real delivery, to servers that these tests start on the loopback address."""

import asyncio
import email
import email.policy
import html
import logging
import re
import socket
import subprocess
import sys
import threading
import traceback

import pytest
import sqlalchemy as sa
import urllib3
from aiosmtpd.smtp import SMTP, AuthResult

from fsm_engine import Engine, InvalidInput
from tests.support.processes import PATIENCE, Declined, Script, register
from tests.watchdog.conftest import HOST

SECRET = "s3cr3tT0ken"
STUCK = "Stuck: 1 instance of 'p' in error (Declined) at 'a'"
RECOVERED = "Recovered: 1 instance of 'p' no longer in error (Declined) at 'a'"


class Mailbox:
    def __init__(self):
        self.mails, self.recipients, self.passwords, self.refusals = [], [], [], []

    def log_in(self, server, session, envelope, mechanism, credentials):
        self.passwords.append(credentials.password.decode())
        return AuthResult(success=True)

    async def handle_DATA(self, server, session, envelope):
        if self.refusals:
            return self.refusals.pop()
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        self.recipients += envelope.rcpt_tos
        return "250 OK"


@pytest.fixture
def smtp(caplog):
    # The server's own log is not the engine's.
    caplog.set_level(logging.ERROR, "mail.log")
    box, loop = Mailbox(), asyncio.new_event_loop()

    def session():
        return SMTP(box, hostname="localhost", authenticator=box.log_in, auth_require_tls=False, loop=loop)

    server = loop.run_until_complete(loop.create_server(session, HOST, 0))
    box.address = f"{HOST}:{server.sockets[0].getsockname()[1]}"
    box.url = mail_url(box.address)
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield box
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    server.close()
    loop.run_until_complete(end_sessions())
    loop.close()


async def end_sessions():
    sessions = asyncio.all_tasks() - {asyncio.current_task()}
    for session in sessions:
        session.cancel()
    await asyncio.gather(*sessions, return_exceptions=True)


@pytest.fixture
def dead():
    """An address that is ours, and where nothing listens."""
    with socket.socket() as bound:
        bound.bind((HOST, 0))
        yield f"{HOST}:{bound.getsockname()[1]}"


def mail_url(address, login="", to="ops@example.com"):
    return f"mailto://{login}{address}?smtp={HOST}&from=fsm@example.com&to={to}"


def alarmed(engine, id="i", message="no"):
    """One instance fails, and the watchdog makes a pass. A resume would finish it."""
    register(
        engine, {"a": {"run": "x", "next": "done"}}, {"x": Script(Declined(message), 1)}, watchdog={"error": 0}
    )
    engine.start("p", id=id)
    engine.run_until_idle()
    assert len(engine.run_watchdog()) == 1
    return engine


def recover(engine):
    engine.resume("i")
    engine.run_until_idle()
    engine.run_watchdog()


def titles(web):
    return [body["title"] for body in web.bodies]


def key_in(text):
    return re.search(r"^Key: (\w+)", text, re.MULTILINE)[1]


def part(mail, subtype):
    return mail.get_body([subtype]).get_content()


def everything_stored(url):
    database = sa.create_engine(sa.make_url(url.replace("postgresql://", "postgresql+psycopg://")))
    with database.connect() as connection:
        tables = sa.inspect(connection).get_table_names()
        rows = [connection.exec_driver_sql(f'SELECT * FROM "{table}"').all() for table in tables]
    database.dispose()
    return repr([tuple(row) for table in rows for row in table])


def test_an_alert_and_its_recovery_reach_a_webhook_and_a_mailbox(make_engine, web, smtp):
    engine = alarmed(make_engine(notify=[web.url, smtp.url]))
    recover(engine)
    engine.run_watchdog()

    assert titles(web) == [mail["Subject"] for mail in smtp.mails] == [STUCK, RECOVERED]
    assert [body["type"] for body in web.bodies] == ["failure", "success"]
    assert smtp.recipients == ["ops@example.com"] * 2
    for text in web.bodies[0]["message"], part(smtp.mails[0], "plain"):
        assert "fsm resume --process p --state a --status error --error Declined" in text
    keys = [key_in(body["message"]) for body in web.bodies]
    assert keys == [key_in(part(mail, "plain")) for mail in smtp.mails]
    assert keys[0] != keys[1]


def test_a_refused_message_is_sent_again_under_its_key_even_after_a_restart(make_engine, web):
    web.statuses = [500]
    alarmed(make_engine(notify=web.url))
    restarted = make_engine(notify=web.url)
    restarted.run_watchdog()
    restarted.run_watchdog()

    refused, accepted = web.bodies
    assert refused == accepted
    assert key_in(accepted["message"])


def test_a_dead_sink_neither_stops_another_nor_repeats_its_messages(make_engine, web, dead, caplog):
    engine = alarmed(make_engine(notify=[f"json://{dead}", mail_url(dead), web.url]))
    engine.run_watchdog()
    recover(engine)

    assert titles(web) == [STUCK, RECOVERED]
    assert caplog.text.count("sink 1 (json://) failed") == caplog.text.count("sink 2 (mailto://) failed") == 3


@pytest.mark.parametrize("outcome", ["success", "refusal", "failure"])
def test_a_secret_is_neither_logged_nor_stored(make_engine, url, web, smtp, dead, caplog, capfd, outcome):
    caplog.set_level(logging.DEBUG)
    if outcome == "refusal":
        web.statuses, smtp.refusals = [403], [f"554 not with {SECRET}"]
    hook, mail = (dead, dead) if outcome == "failure" else (web.address, smtp.address)
    alarmed(make_engine(notify=[f"json://u:{SECRET}@{hook}/{SECRET}?-t={SECRET}", mail_url(mail, f"u:{SECRET}@")]))

    if outcome != "failure":
        assert (web.paths, smtp.passwords) == ([f"/{SECRET}?t={SECRET}"], [SECRET])
    assert caplog.text.count("will be tried again") == (0 if outcome == "success" else 2)
    stored = everything_stored(url)
    assert "Stuck: 1 instance" in stored
    assert SECRET not in repr([caplog.text, [vars(each) for each in caplog.records], stored, capfd.readouterr()])


@pytest.mark.parametrize("is_from_the_shell", [False, True])
@pytest.mark.parametrize(
    "malformed",
    [
        SECRET,
        f"nosuch://u:{SECRET}@{HOST}/{SECRET}?t={SECRET}",
        f"json:///{SECRET}",
        f"json://u:{SECRET}@",
        f"json://u:{SECRET}@[::1/{SECRET}",
        f"json://u:{SECRET}@{HOST}:port/",
        f"json://{HOST}/?method={SECRET}",
        f"json://{HOST}/{SECRET}\udcff",
        f"mailto://u:{SECRET}@{HOST}?mode={SECRET}",
    ],
    ids=ascii,
)
def test_a_malformed_url_is_refused_unseen_before_there_is_a_database(
    tmp_path, monkeypatch, caplog, dead, malformed, is_from_the_shell
):
    caplog.set_level(logging.DEBUG)
    urls = [f"json://{dead}", malformed]
    monkeypatch.setenv("FSM_NOTIFY", " ".join(urls))

    with pytest.raises(
        InvalidInput, match=f"{'FSM_NOTIFY' if is_from_the_shell else 'notify'}: sink 2 "
    ) as raised:
        Engine(f"sqlite:///{tmp_path / 'fsm.db'}", notify=None if is_from_the_shell else urls)

    assert raised.value.__context__ is None
    assert SECRET not in "".join(traceback.format_exception(raised.value)) + caplog.text
    assert list(tmp_path.iterdir()) == []


def test_the_programs_own_urllib3_logging_goes_on_during_and_after_a_delivery(make_engine, web, caplog):
    caplog.set_level(logging.DEBUG)
    web.meanwhile = lambda: logging.getLogger("urllib3.connectionpool").debug("from another thread")
    alarmed(make_engine(notify=f"{web.url}/{SECRET}"))
    assert "from another thread" in caplog.text

    with urllib3.PoolManager() as pool:
        pool.request("POST", f"http://{web.address}/the-programs-own", body="{}", timeout=PATIENCE)

    assert "POST /the-programs-own" in caplog.text
    assert SECRET not in caplog.text


@pytest.mark.parametrize("layout", ["{} {} {}", "{},{},{}", " {} ,\n{}, {}\n", ",{},,{};{},"])
def test_fsm_notify_holds_several_urls(tmp_path, monkeypatch, web, smtp, layout):
    both = mail_url(smtp.address, to="a@example.com,b@example.com")
    monkeypatch.setenv("FSM_NOTIFY", layout.format(f"{web.url}/one", both, f"{web.url}/two"))
    with Engine(f"sqlite:///{tmp_path / 'fsm.db'}") as engine:
        alarmed(engine)

    assert sorted(web.paths) == ["/one", "/two"]
    assert sorted(smtp.recipients) == ["a@example.com", "b@example.com"]


def test_notify_wins_over_fsm_notify(make_engine, monkeypatch, web, caplog):
    monkeypatch.setenv("FSM_NOTIFY", web.url)
    alarmed(make_engine(notify=[]))

    assert (web.bodies, STUCK in caplog.text) == ([], True)


def test_users_text_stays_text(tmp_path, web, smtp):
    id = "@all <!channel> <b>é\\n"
    message = '<script>alert("x")</script>\r\nBcc: x@example.com\r\n\r\n.\r\nKey: forged \x1b[2J \\x41 &amp;'
    sinks = [web.url, f"{smtp.url}&format=text", f"{smtp.url}&format=html"]
    with Engine(f"sqlite:///{tmp_path / 'fsm.db'}", notify=sinks) as engine:
        alarmed(engine, id, message)

    [body], [plain, rich] = web.bodies, sorted(smtp.mails, key=lambda mail: mail.is_multipart())
    assert [(mail["Subject"], mail["Bcc"]) for mail in smtp.mails] == [(STUCK, None)] * 2
    assert smtp.recipients == ["ops@example.com"] * 2
    markup = part(rich, "html")
    assert set(re.findall(r"<[^>]*>", markup)) <= {"<br/>"}
    for text in body["message"], part(plain, "plain"), html.unescape(markup):
        shown = text.replace("\xa0", " ")
        assert repr(message) in shown
        assert repr(id) in shown
        assert not re.search(r"\x1b|^(Bcc:|Key: forged)", shown, re.MULTILINE)


def test_an_errors_name_adds_no_header_to_a_mail(tmp_path, smtp):
    name = "Bad\r\nBcc: x@example.com\r\n\r\n<b>é"
    with Engine(f"sqlite:///{tmp_path / 'fsm.db'}", notify=smtp.url) as engine:
        failing = Script(type(name, (Declined,), {})())
        register(engine, {"a": {"run": "x", "next": "done"}}, {"x": failing}, watchdog={"error": 0})
        engine.start("p")
        engine.run_until_idle()
        engine.run_watchdog()

    [mail] = smtp.mails
    assert repr(name) in mail["Subject"]
    assert (mail["Bcc"], smtp.recipients) == (None, ["ops@example.com"])


def test_users_text_mentions_nobody_in_a_chat(tmp_path, web):
    message = "@channel <!here> <@U1> x@everyone, from a@example.com"
    with Engine(f"sqlite:///{tmp_path / 'fsm.db'}", notify=f"mmost://{web.address}/token") as engine:
        alarmed(engine, "@all", message)

    [body] = web.bodies
    assert re.findall(r"@\w+|<!", body["text"]) == ["@example"]
    assert message in body["text"].replace("\u200b", "").replace("\\", "")


@pytest.mark.parametrize("kind", ["function", "coroutine", "awaitable"])
def test_a_callable_is_called_until_it_succeeds(make_engine, caplog, kind):
    received = []

    def function(notification):
        received.append(notification)
        if len(received) == 1:
            raise OSError(f"cannot reach /{SECRET}")

    async def coroutine(notification):
        function(notification)

    class Awaitable:
        def __init__(self, notification):
            self.notification = notification

        def __await__(self):
            return coroutine(self.notification).__await__()

    engine = alarmed(
        make_engine(notify={"function": function, "coroutine": coroutine, "awaitable": Awaitable}[kind])
    )
    engine.run_watchdog()
    recover(engine)

    failed, delivered, recovery = received
    assert failed == delivered
    assert (delivered.instance_ids, delivered.resolved, recovery.resolved) == (["i"], False, True)
    assert ("it raised OSError" in caplog.text, SECRET in caplog.text) == (True, False)


def test_apprise_is_imported_only_for_a_url(tmp_path, dead):
    program = f"""
import sys
from fsm_engine import Engine
for notify in None, print, "json://{dead}":
    with Engine(notify=notify) as engine:
        engine.run_watchdog()
    print("apprise" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["False", "False", "True"], done.stderr
