"""What the command line, the Monitor and the metrics need beyond the engine's public calls.

None of it is public. They use no private attribute of an engine or a worker, so what they lack is added here.
A narrowed engine is refused by every function that does not open it first (`narrowed.py`).
"""

from fsm_engine.admin import (
    alerts,
    commands,
    context,
    feeds,
    figures,
    instances,
    pools,
    processes,
    receipts,
    running,
    selections,
    work,
)

__all__ = [
    "alerts",
    "commands",
    "context",
    "feeds",
    "figures",
    "instances",
    "pools",
    "processes",
    "receipts",
    "running",
    "selections",
    "work",
]
