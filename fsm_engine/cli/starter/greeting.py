"""The steps of greeting.yaml: plain functions, sync or async, that a unit test can call."""

from fsm_engine import StepContext, step


@step
def write_greeting(name: str) -> str:
    # Once its result is stored, a step never runs again, whatever crashes later.
    return f"Hello, {name}!"


@step
def deliver_greeting(ctx: StepContext, text: str) -> None:
    # A step that fails or is cut short does run again, with the same key.
    # Give the key to the service you call, so that it can ignore the repeat.
    ctx.log.info("delivered %r under the key %s", text, ctx.idempotency_key)
