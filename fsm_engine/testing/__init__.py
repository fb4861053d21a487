"""For tests of your processes: a clock that you move, stand-ins for steps, and crashes at every point."""

from typing import TYPE_CHECKING

from fsm_engine.support.lazy import exports as _exports

if TYPE_CHECKING:
    from fsm_engine.testing.crashes import crash_test
    from fsm_engine.testing.fake_time import FakeClock, run_for
    from fsm_engine.testing.stubs import Stub, stub
else:
    __getattr__, __dir__ = _exports(
        globals(),
        {
            "crashes": "crash_test",
            "fake_time": "FakeClock run_for",
            "stubs": "Stub stub",
        },
    )

__all__ = ["FakeClock", "Stub", "crash_test", "run_for", "stub"]
