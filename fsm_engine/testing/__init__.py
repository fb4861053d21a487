"""For tests of your processes: a clock that moves only when it is told to."""

from fsm_engine.testing.fake_time import FakeClock, run_for

__all__ = ["FakeClock", "run_for"]
