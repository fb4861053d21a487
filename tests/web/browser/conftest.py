"""A real browser, signed in to a real server. Each test runs on SQLite and on PostgreSQL."""

import os
import shutil
from contextlib import ExitStack
from functools import partial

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
def site(engine, serve, monkeypatch):
    officers = [f"{name}:{name}-secret:role=credit" for name in ("ann", "bo", "cy")]
    monkeypatch.setenv("FSM_TOKENS", ",".join(["oncall:s3cret", *officers]))
    return str(serve(create_app(engine)).base_url)


@pytest.fixture
def watched(site):
    """Opens a path in a new tab. None may ask anything of another host, or break a script or the CSP."""
    url, faults = site, []

    def open_tab(context, path):
        page = context.new_page()
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.goto(path)
        return page

    yield open_tab
    assert faults == []


@pytest.fixture
def tab(browser, site, watched):
    """As an operator."""
    with browser.new_context(base_url=site) as context:
        context.request.post("/sign-in", form={"token": "s3cret"})
        yield partial(watched, context)


@pytest.fixture
def phone(browser, site, watched):
    """Opens a path on another phone, on which nobody has signed in."""
    screen = {"viewport": {"width": 375, "height": 667}, "is_mobile": True, "has_touch": True}
    with ExitStack() as phones:
        yield lambda path: watched(phones.enter_context(browser.new_context(base_url=site, **screen)), path)
