"""The URLs of PostgreSQL, as other programs write them and as people mistype them."""

import psycopg
import pytest
import sqlalchemy as sa

from fsm_engine import Engine, InvalidInput, StorageError
from fsm_engine.store.db.postgres import urls
from tests.support.postgres import empty_database, free_port


@pytest.fixture
def no_connections(monkeypatch):
    """A URL that was misread would name some other host."""
    monkeypatch.setattr(psycopg.Connection, "connect", lambda *_, **named: pytest.fail(f"connects to {named}"))


def told(error):
    """With the exceptions behind it, also those that a traceback leaves out."""
    return f"{error} {error!r} {told(error.__cause__)} {told(error.__context__)}" if error else ""


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("u:p@a:1,b:2/db", "user=u password=p host=a,b port=1,2 dbname=db target_session_attrs=primary"),
        ("a,b:2/db?target_session_attrs=any", "host=a,b port=,2 dbname=db target_session_attrs=any"),
        ("a,b?port=7", "host=a,b port=7,7 target_session_attrs=primary"),
        ("[::1]:1,[::2]:2,c:3", "host=::1,::2,c port=1,2,3 target_session_attrs=primary"),
        ("/db?host=a:1&host=b:2", "host=a,b port=1,2 dbname=db"),
        ("u:p,q:1@[::1]:1/db", "user=u password=p,q:1 host=::1 port=1 dbname=db"),
        ("u:p%40q@a/db", "user=u password=p@q host=a dbname=db"),
        ("u:p/q?r=s#t@a/db", "user=u password=p/q?r=s#t host=a dbname=db"),
        ("me@corp:p@a/db", "user=me@corp password=p host=a dbname=db"),
        ("u:p@a/db?application_name=w@x", "user=u password=p host=a dbname=db application_name=w@x"),
        ("a:1/db?user=u&password=p@q", "user=u password=p@q host=a port=1 dbname=db"),
        ("a?ssl=verify_full&prepared_statement_cache_size=0", "host=a sslmode=verify-full"),
        ("a?ssl=true", "host=a sslmode=require"),
        ("a?ssl=False", "host=a sslmode=disable"),
        ("a?ssl=require&sslmode=require", "host=a sslmode=require"),
    ],
)
def test_what_a_url_means(url, expected):
    meant = urls.for_psycopg(f"postgresql://{url}")
    _, parameters = meant.get_dialect()().create_connect_args(meant)
    pairs = {
        f"{key}={value}" for key, value in parameters.items() if key not in (*urls.DEFAULTS, "client_encoding")
    }
    assert pairs == set(expected.split())


def test_the_first_host_that_answers_is_used(postgres_server):
    with empty_database(postgres_server) as url:
        place = "{0.host}:{0.port}".format(sa.make_url(url))
        with Engine(url.replace(place, f"127.0.0.1:{free_port()},{place}")) as engine:
            assert engine.verify() == []


def test_an_error_names_the_hosts():
    ports = f"{free_port()},{free_port()}"
    with pytest.raises(StorageError, match=rf"/db\?host=127.0.0.1,127.0.0.1&port={ports}: connection"):
        Engine("postgresql://127.0.0.1:{},127.0.0.1:{}/db".format(*ports.split(",")))


def test_asyncpg_s_url_works_and_its_ssl_is_obeyed(postgres_server):
    with empty_database(postgres_server) as url:
        url = url.replace("postgresql:", "postgresql+asyncpg:")
        Engine(sa.make_url(f"{url}?ssl=disable&prepared_statement_cache_size=0")).close()
        with pytest.raises(StorageError, match=r"SSL|certificate"):
            Engine(f"{url}?ssl=verify-full&sslrootcert=/absent")


def test_two_modes_of_ssl_are_refused(no_connections):
    with pytest.raises(InvalidInput, match="`ssl` and `sslmode`"):
        Engine("postgresql://127.0.0.1/db?ssl=require&sslmode=disable")


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("postgresql://u:HEAD@TAIL@127.0.0.1/db", "%40"),
        ("postgres://u:HEAD@@127.0.0.1/db", "%40"),
        ("postgresql://u:HEAD@TAIL/TAIL@127.0.0.1/db", "%40"),
        ("postgresql://u:HEAD@TAIL?TAIL@127.0.0.1/db", "%40"),
        ("postgresql://u:HEAD@TAIL/TAIL?tail=TAIL@127.0.0.1/db", "%40"),
        ("postgresql://u:HEAD@TAIL:TAIL@127.0.0.1:1/db", "%40"),
        ("postgresql://u:HEAD@TAIL,TAIL@127.0.0.1:1,127.0.0.1:2/db", "%40"),
        ("postgresql://u/v:HEAD@127.0.0.1/db", "%40"),
        ("postgresql://127.0.0.1/db?password=HEAD&TAIL=TAIL", "%26"),
        ("postgresql://127.0.0.1/db?sslpassword=HEAD&TAIL=TAIL", "%26"),
        ("postgresql://127.0.0.1:1/db?typo=1&password=HEAD@TAIL", "unknown option"),
        ("postgresql://u:HEAD/db", "port"),
        ("postgresql://u:HEAD,TAIL/db", "port"),
        ("mysql://u:HEAD@TAIL:TAIL@127.0.0.1/db", "not a supported"),
        ("sqlite://u:HEAD@TAIL:TAIL@127.0.0.1/db", "not a URL"),
        ("u:HEAD@TAIL://127.0.0.1", "not a URL"),
        ("host=127.0.0.1 password=HEAD", "not a URL"),
    ],
)
def test_a_mistyped_url_is_refused_with_no_part_of_its_password(no_connections, url, advice):
    with pytest.raises(InvalidInput, match=advice) as refusal:
        Engine(url)
    assert [part for part in ("head", "tail") if part in told(refusal.value).lower()] == []


@pytest.mark.parametrize("make", [sa.make_url, sa.create_engine])
@pytest.mark.parametrize("password", ["HEAD@TAIL", "HEAD@TAIL/TAIL"])
def test_so_is_one_that_sqlalchemy_has_misread_already(no_connections, make, password):
    with pytest.raises(InvalidInput, match="%40") as refusal:
        Engine(make(f"postgresql+psycopg://u:{password}@127.0.0.1/db"))
    assert "TAIL" not in told(refusal.value)


@pytest.mark.parametrize("url", ["u:HEAD%40TAIL@127.0.0.1:{}/db", "127.0.0.1:{}/db?password=HEAD@TAIL"])
def test_a_failure_to_connect_tells_no_password(monkeypatch, url):
    def refuse(*_, host, password, **named):
        assert (host, password) == ("127.0.0.1", "HEAD@TAIL")
        raise psycopg.OperationalError("connection refused")

    monkeypatch.setattr(psycopg.Connection, "connect", refuse)
    with pytest.raises(StorageError, match=r"127\.0\.0\.1:5/db: connection refused") as refusal:
        Engine(f"postgresql://{url.format(5)}")
    assert [part for part in ("HEAD", "TAIL") if part in told(refusal.value)] == []
