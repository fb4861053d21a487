"""The `fsm` command."""

import io
import sys
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> None:
    """Ends in SystemExit: 0 done, 1 refused or failed, 2 wrong usage, 130 interrupted."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            # A name in another script must not crash a terminal that cannot show it.
            stream.reconfigure(errors="backslashreplace")
    try:
        from fsm_engine.cli.app import run_app

        run_app(arguments)
    except KeyboardInterrupt:
        sys.exit(130)
