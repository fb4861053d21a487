"""What to type to call this program again."""

import shlex
import shutil
import sys
from functools import lru_cache
from os import environ
from pathlib import Path


def program() -> str:
    """`fsm` if a shell would find it, else as it was invoked."""
    if _is_on(environ.get("PATH")):
        return "fsm"
    invoked = Path(sys.argv[0])
    if invoked.parts[-2:] == ("fsm_engine", "__main__.py"):
        return shlex.join([sys.orig_argv[0], "-m", "fsm_engine"])
    return shlex.quote(sys.argv[0]) if invoked.stem == "fsm" else "fsm"


@lru_cache(maxsize=1)
def _is_on(path: str | None) -> bool:
    return shutil.which("fsm", path=path) is not None
