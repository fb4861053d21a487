import time
from decimal import Decimal
from pathlib import Path

from fsm_engine import PermanentError, RetryAfter, StepContext, step

print("noise from an import")


class Declined(PermanentError): ...


class Fraud(PermanentError): ...


@step
def charge(ctx: StepContext, amount: Decimal, trouble: str):
    print("noise from a step")
    if trouble == "flaky" and ctx.attempt < 3:
        raise ConnectionError("the gateway is down")
    if trouble == "declined" and not Path("fixed").exists():
        raise Declined("[bold]no funds[/bold] \x1b[2J")
    if trouble == "fraud":
        raise Fraud("a stolen card")
    if trouble == "throttled":
        raise RetryAfter("1h")
    if trouble == "slow":
        ctx.log.info("holding on")
        while not Path("released").exists():
            time.sleep(0.01)
    return {"charged": amount}


@step
def refund():
    return "refunded"
