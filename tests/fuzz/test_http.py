"""Whatever a body or a query holds, the answer is a result or a refusal, and never a server error."""

import itertools
import json
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsm_engine.web import create_app
from tests.support.fuzzing import ODD_NUMBERS, ODD_TEXT, nested, searching, spliced
from tests.support.monitor import client_of
from tests.support.processes import register

ROUTES = [line.split() for line in (Path(__file__).parents[1] / "web" / "routes.txt").read_text().splitlines()]
ODD_JSON = [None, True, [], {}, "p", "go", "wait", "1h", nested(99), nested(300), *ODD_TEXT, *ODD_NUMBERS]
LITERALS = [*map(json.dumps, ODD_JSON), "1e999", "1e-9999999", "0.12345678901234567891", "NaN", "9" * 5_000]
FIELDS = st.sampled_from(LITERALS) | st.builds(
    "{{{}: {}}}".format, st.sampled_from([*ODD_TEXT, "n", "n", "n"]).map(json.dumps), st.sampled_from(LITERALS)
)
# What a request needs in order to get as far as the engine.
NEEDED = {"event": '"go"', "all": "true"}
BYTES = [
    b"{",
    b"}",
    b"[",
    b'"note":',
    b'"',
    b"\\",
    b"1",
    b"\xff",
    b"\0",
    b"\xef\xbb\xbf",
    b"[" * 5_000,
    b"%",
    b"=",
]


@pytest.fixture
def ask(engine):
    """Each request is about an instance of its own."""
    register(engine, {"wait": {"on": {"go": "done"}}}, vars={"n": 1})
    numbers = itertools.count(1)

    def ask(method, path, query="", body=b""):
        id = engine.start("p", id=str(next(numbers))).id
        url = f"{path.format(id=id, name='p')}?{query}"
        response = client.request(method, url, content=body, headers={"Content-Type": "application/json"})
        assert response.status_code < 500, response.text
        assert response.is_success or response.json()["detail"]

    with client_of(create_app(engine)) as client:
        yield ask


def fields_of(method):
    return [(path, names, name) for verb, path, *names in ROUTES if verb == method for name in names]


def test_any_body(ask):
    @searching(10)
    @given(st.sampled_from(fields_of("POST")), FIELDS, spliced(BYTES) | st.none())
    def post(field, literal, noise):
        path, names, name = field
        fields = {key: NEEDED[key] for key in names if key in NEEDED} | {name: literal}
        ask("POST", path, body="{" + ",".join(f'"{key}": {text}' for key, text in fields.items()) + "}")
        if noise:
            ask("POST", path, body=noise)

    post()


def test_any_query_or_path(ask):
    @searching(6)
    @given(st.sampled_from(fields_of("GET")), st.sampled_from([*ODD_TEXT, *map(str, ODD_NUMBERS)]))
    def get(field, text):
        path, _, name = field
        escaped = quote(text, safe="", errors="surrogatepass").replace(".", "%2E")
        if f"{{{name}}}" in path:
            ask("GET", path.replace(f"{{{name}}}", escaped))
        else:
            ask("GET", path, f"{name}={escaped}")

    get()
