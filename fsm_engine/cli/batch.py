"""Starting an instance for each line of a file."""

import re
from collections.abc import Mapping
from pathlib import Path

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from fsm_engine.cli.options import Signature
from fsm_engine.cli.output import console
from fsm_engine.engine import Engine
from fsm_engine.errors import InvalidInput
from fsm_engine.json_text import parse_json
from fsm_engine.models import Instance

_POSITION = re.compile(r"^inputs\[(\d+)\]", re.MULTILINE)
_HINT = "; each line must be one whole JSON object"


def start_each(
    engine: Engine, process: str, file: Path, lines: Mapping[int, str], signature: Signature
) -> list[Instance]:
    total, numbers = len(lines), list(lines)
    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console(stderr=True), redirect_stdout=False) as progress:
        task = progress.add_task("reading", total=total)
        try:
            inputs = []
            for number, line in lines.items():
                inputs.append(parse_json(line, str(file), first_line=number, hint=_HINT))
                if inputs[-1] is None:
                    # To the engine, None is an input that was left out.
                    raise InvalidInput(f"{file}, line {number}: input must be an object, not null")
                progress.advance(task)
            progress.reset(task, description=f"starting {total:,}")
            started = engine.start_many(
                process,
                inputs,
                progress=lambda done: progress.update(task, completed=done),
                **signature.keywords(),
            )
        except BaseException as error:
            progress.remove_task(task)
            if not isinstance(error, InvalidInput):
                raise
            message = _POSITION.sub(lambda match: f"{file}, line {numbers[int(match[1])]}: input", str(error))
            raise InvalidInput(f"nothing was started\n{message}") from None
        progress.update(task, description=f"{total:,}/{total:,}")
    return started
