"""Running a command that `fsm` has suggested."""

import shlex


def pasted(cli, text, start, **options):
    """The one command in `text` that begins with `start`."""
    [line] = [line for line in text.splitlines() if start in line]
    return cli(*shlex.split(line[line.index(start) :], comments=True)[1:], **options)
