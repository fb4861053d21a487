"""The step of contract.yaml. Each branch, and each state in it, calls it under a key of its own."""

from fsm_engine import StepContext, step

from ._services import Services


@step
def write_to_approver(ctx: StepContext, approver: str, text: str) -> str:
    return Services(ctx).post_message(approver, text, key=ctx.idempotency_key)
