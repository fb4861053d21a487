"""Each fault has a quick form, and a long one for `make soak`."""

import os

IS_SOAK = bool(os.environ.get("FSM_TEST_SOAK"))


def sized(quick, long):
    return long if IS_SOAK else quick
