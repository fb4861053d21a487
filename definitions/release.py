"""The step of release.yaml. The vote needs none: it is made only of events."""

from fsm_engine import StepContext, step

from ._services import Services


@step
def deploy_version(ctx: StepContext, version: str) -> str:
    return Services(ctx).deploy(version, key=ctx.idempotency_key)
