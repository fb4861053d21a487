import json
import subprocess
import sys

from prometheus_client.parser import text_string_to_metric_families

from tests.support.processes import Declined, Script, register

WITH_SDK = """
import json, sys
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from fsm_engine import Engine

exporter, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
span = trace.get_tracer("shop").start_as_current_span
"""
TRACED = """
def flaky(ctx):
    with span("call"):
        assert ctx.attempt > 1

async def later():
    with span("async call"):
        pass

states = {
    "work": {"run": "flaky", "retry": {"delay": 0}, "on": {"go": "fan"}},
    "fan": {"parallel": {"only": {"run": "later"}}, "next": "done"},
    "done": {"end": "completed"},
}
with Engine(sys.argv[1]) as engine:
    engine.register({"name": "p", "initial": "work", "states": states}, {"flaky": flaky, "later": later})
    with span("checkout"):
        engine.start("p", id="i")
    engine.run_until_idle()
    with span("webhook"):
        engine.fire("i", "go")
    engine.run_until_idle()
spans = exporter.get_finished_spans()
names = {each.context.span_id: each.name for each in spans}
print(json.dumps([
    [each.name, each.parent and names[each.parent.span_id], [names[link.context.span_id] for link in each.links],
     each.status.is_ok]
    for each in sorted(spans, key=lambda each: each.start_time)
]))
"""
FAILING = """
def plain():
    raise OSError(f"503 from {sys.argv[1]}") from ValueError(sys.argv[1])

async def awaited():
    plain()

with Engine("sqlite://") as engine:
    for step in plain, awaited:
        states = {"work": {"run": "work", "retry": {"attempts": 1}, "next": "done"}, "done": {"end": "completed"}}
        engine.register({"name": step.__name__, "initial": "work", "states": states}, {"work": step})
        engine.start(step.__name__)
    engine.run_until_idle()
print(json.dumps([json.loads(each.to_json()) for each in exporter.get_finished_spans() if each.events]))
"""


def scraped(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {
        " ".join([sample.name, *(sample.labels[name] for name in sorted(sample.labels))]): sample.value
        for family in families
        for sample in family.samples
    }


def test_health_follows_the_watchdog_and_not_its_alerts(engine, client, clock):
    assert client.get("/healthz").status_code == 503
    register(engine, {"wait": {"on": {"go": "done"}, "alert_after": 0}})
    engine.start("p")
    assert engine.run_watchdog()
    assert client.get("/healthz", headers={"Host": "probe.example.com"}).json() == {"status": "ok"}
    clock.advance("5m")
    assert "watchdog" in client.get("/healthz").json()["detail"]


def test_metrics(engine, client, clock):
    work = Script(OSError(), Declined("no"), None)
    register(
        engine,
        {"work": {"run": "work", "retry": {"delay": 0}, "next": "done"}},
        {"work": work},
        watchdog={"error": 0},
    )
    for id in "secret-1", "secret-2":
        engine.start("p", id=id)
        engine.run_until_idle()
    engine.start("p", id="secret-3")
    clock.advance("90s")
    engine.run_watchdog()

    metrics = scraped(client)
    assert (
        metrics.items()
        >= {
            "fsm_database_up": 1,
            "fsm_instances p  error": 1,
            "fsm_instances p  started": 1,
            "fsm_instances p waiting paused": 0,
            "fsm_open_alerts error p": 1,
            "fsm_open_alerts paused p": 0,
            "fsm_oldest_due_seconds": 90,
            "fsm_retries_total p work": 1,
            "fsm_step_duration_seconds_count failed p work": 2,
            "fsm_step_duration_seconds_count returned p work": 1,
            "fsm_last_seen_timestamp_seconds watchdog": clock.now().timestamp(),
        }.items()
    )
    assert "secret" not in str(metrics)


def test_commands_and_attempts_join_the_trace_that_started_the_instance(url):
    assert json.loads(subprocess.check_output([sys.executable, "-c", WITH_SDK + TRACED, url])) == [
        ["checkout", None, [], True],
        ["fsm start", "checkout", [], True],
        ["step flaky", "fsm start", [], False],
        ["call", "step flaky", [], False],
        ["step flaky", "fsm start", [], True],
        ["call", "step flaky", [], True],
        ["webhook", None, [], True],
        ["fsm fire", "fsm start", ["webhook"], True],
        ["step later", "fsm start", [], True],
        ["async call", "step later", [], True],
    ]


def test_a_span_has_its_exception_without_the_credentials():
    printed = subprocess.check_output([sys.executable, "-c", WITH_SDK + FAILING, "https://svc:hunter2@host/v1"])
    assert b"hunter2" not in printed
    plain, awaited = json.loads(printed)
    for span in plain, awaited:
        assert span["status"] == {"status_code": "ERROR", "description": "OSError: 503 from https://***@host/v1"}
        (event,) = span["events"]
        assert (event["name"], event["attributes"]["exception.type"]) == ("exception", "OSError")
        assert "ValueError: https://***@host/v1" in event["attributes"]["exception.stacktrace"]


REFUSED = """
from dataclasses import dataclass
from fsm_engine import InvalidInput, PermanentError

@dataclass(frozen=True)
class Declined(PermanentError): ...

def work():
    raise Declined

with Engine("sqlite://") as engine:
    states = {"work": {"run": "work", "next": "done"}, "done": {"end": "completed"}}
    engine.register({"name": "p", "input": {"n": "int"}, "initial": "work", "states": states}, {"work": work})
    try:
        engine.start("p", {"n": sys.argv[1]})
    except InvalidInput:
        engine.start("p", {"n": 1}, id="i")
    engine.run_until_idle()
    print(engine.get("i").error.type, [each.to_json() for each in exporter.get_finished_spans()])
"""


def test_a_span_quotes_no_refused_input_and_leaves_a_frozen_error_as_it_is():
    printed = subprocess.check_output([sys.executable, "-c", WITH_SDK + REFUSED, "card-4111"], text=True)
    assert (printed.split()[0], "InvalidInput" in printed, "card-4111" in printed) == ("Declined", True, False)


def test_with_no_sdk_opentelemetry_is_not_even_imported(tmp_path):
    program = """
import sys
from fsm_engine import Engine
engine, states = Engine(), {"work": {"run": "work", "next": "done"}, "done": {"end": "completed"}}
engine.register({"name": "p", "initial": "work", "states": states}, {"work": lambda: None})
id = engine.start("p").id
engine.run_until_idle()
print(engine.get(id).status, {"opentelemetry", "prometheus_client", "fastapi"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == "completed set()\n"
