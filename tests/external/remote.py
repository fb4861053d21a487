"""An external worker that a test works by hand."""

import json
import socket
from contextlib import contextmanager
from types import SimpleNamespace

from tests.support.processes import PATIENCE, launch, register

STEPS = ["charge", "find", "refund"]


def charging(**options):
    """The states of a process with one external step, which is retried after 10s, 20s and so on."""
    retry = {"delay": "10s", "jitter": 0, **options.pop("retry", {})}
    return {"pay": {"run": "charge", "external": True, "retry": retry, "next": "done", **options}}


def launch_charge(engine, steps=None, **options):
    launch(engine, charging(**options), steps)


def register_pooled(engine, pool, **options):
    """Its tenant is the input `shop`."""
    register(engine, charging(pool="gateway", **options), pools={"gateway": pool}, tenant="=input.shop")


def start_for(engine, *shops):
    """Their ids are a0, a1, b2 and so on."""
    ids = [f"{shop}{number}" for number, shop in enumerate(shops)]
    engine.start_many("p", [{"shop": shop} for shop in shops], ids=ids)


def ids_of(items):
    return sorted(item.instance_id for item in items)


@contextmanager
def waiting_claim(remote, **body):
    """Gives its connection."""
    url, text = remote.client.base_url, json.dumps({"steps": ["charge"], "wait": PATIENCE, **body})
    headers = (
        f"Host: {url.host}\r\nConnection: close\r\nContent-Type: application/json\r\nContent-Length: {len(text)}"
    )
    with socket.create_connection((url.host, url.port), PATIENCE) as connection:
        connection.sendall(f"POST /api/v1/work/claim HTTP/1.1\r\n{headers}\r\n\r\n{text}".encode())
        yield connection


def answer_on(connection):
    with connection.makefile() as reader:
        return [item["instance_id"] for item in json.loads(reader.read().partition("\n\n")[2])["items"]]


class Remote:
    def __init__(self, client):
        self.client = client

    def post(self, route, **body):
        return self.client.post(f"/api/v1/work/{route}", json=body)

    def _answer(self, route, **body):
        response = self.post(route, **body)
        assert response.status_code == 200, response.text
        return response.json()

    def claim(self, *steps, limit=100, **options):
        items = self._answer("claim", steps=steps or STEPS, limit=limit, **options)["items"]
        return [SimpleNamespace(**item) for item in items]

    def take(self, kind="run", **options):
        """The one item that there is."""
        [item] = self.claim(**options)
        assert item.kind == kind
        return item

    def is_cancelled(self, item, progress=None):
        return self._answer("heartbeat", token=item.token, progress=progress)["cancelled"]

    def complete(self, item, result=None):
        assert self._answer("complete", token=item.token, result=result) == {}

    def fail(self, item, type="Unavailable", **options):
        assert self._answer("fail", token=item.token, type=type, **options) == {}
