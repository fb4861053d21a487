from pathlib import Path

from fsm_engine import step


@step
def pay():
    if not Path("fixed").exists():
        raise ConnectionError("no reply")
    return "paid"
