import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

HOST = "127.0.0.1"


@pytest.fixture
def messages():
    return []


@pytest.fixture
def engine(make_engine, messages):
    engine = make_engine(notify=[messages.append])
    yield engine
    assert engine.verify() == []


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        server.paths.append(self.path)
        server.headers.append(self.headers)
        server.meanwhile()
        # As many a real server does, it quotes the request in its answer.
        self.answer(server.statuses.pop(0) if server.statuses else 200, server.reply or self.path.encode())

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", HOST)


@pytest.fixture
def web():
    with HTTPServer((HOST, 0), Webhook) as server:
        server.bodies, server.paths, server.statuses, server.meanwhile = [], [], [], lambda: None
        server.headers, server.reply = [], None
        server.address = f"{HOST}:{server.server_port}"
        server.url = f"json://{server.address}"
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield server
        server.shutdown()
        thread.join()
