"""A real browser, signed in to a real server. Each test runs on SQLite and on PostgreSQL."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from fsm_engine.web import create_app
from tests.support.processes import PATIENCE

MISSING = "Chromium is not installed (no `chromium` on the PATH), so the browser tests cannot run"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(MISSING)
    expect.set_options(timeout=PATIENCE * 1000)
    # Not shared with other modules: Playwright keeps an event loop running in this thread.
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=QUIET) as browser:
        yield browser


@pytest.fixture
def tab(browser, engine, serve, monkeypatch):
    """Opens a path in a new tab. None may ask anything of another host, or break a script or the CSP."""
    monkeypatch.setenv("FSM_TOKENS", "oncall:s3cret")
    url, faults = str(serve(create_app(engine)).base_url), []

    def open_tab(path):
        page = context.new_page()
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.goto(path)
        return page

    with browser.new_context(base_url=url) as context:
        context.request.post("/sign-in", form={"token": "s3cret"})
        yield open_tab
    assert faults == []
