"""The steps of agent.yaml. Bring your own model with `Engine(resources={"model": function})`."""

from decimal import Decimal
from typing import Any

from pydantic import BaseModel, Field

from fsm_engine import StepContext, step

from ._services import Services


class Reply(BaseModel):
    """What `model(task, transcript)` returns, as a mapping."""

    tool: str | None = None
    text: str
    """The tool's argument or, with no tool, the final answer."""
    cost: Decimal = Field(ge=0)


@step
def ask_model(ctx: StepContext, task: str, transcript: list[dict[str, Any]]) -> Reply:
    model = (ctx.resources or {}).get("model") or Services(ctx).scripted_model
    # A malformed reply raises here, so it is retried like any other failure.
    return Reply.model_validate(model(task, transcript))


@step
def run_tool(ctx: StepContext, tool: str, argument: str) -> str:
    return Services(ctx).use_tool(tool, argument, key=ctx.idempotency_key)
