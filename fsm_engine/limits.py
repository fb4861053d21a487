"""The sizes past which the engine refuses."""

from datetime import timedelta

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

MIB = 1024 * 1024
BATCH_BYTES = 4 * MIB
"""A page or a batch ends with the item that takes its stored values to this size."""
LONGEST_TTL = timedelta(days=366)
"""Of `send_to`, and so for how long the end of a value's holder is remembered."""


class Limits(BaseModel):
    """Pass as `Engine(limits=)`, with the same values on every host."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    value_bytes: PositiveInt = 4 * MIB
    # Values are walked recursively, so the depth must stay well inside Python's own limit.
    value_depth: int = Field(default=100, gt=0, le=200)
    context_bytes: PositiveInt = 32 * MIB
    definition_bytes: PositiveInt = MIB
    states: PositiveInt = 2_000
    kept_events: PositiveInt = 10_000
    branches: PositiveInt = 100_000
    depth: PositiveInt = 50
    tree_branches: PositiveInt = 1_000_000
    proof_states: PositiveInt = 100_000


DEFAULT_LIMITS = Limits()


def show_size(size: int) -> str:
    return f"{size // MIB} MiB" if size % MIB == 0 else f"{size:,} bytes"
