"""A comment `# error: text` or `# warning: text` marks a problem on its line. There are no others."""

import re
from textwrap import dedent


def assert_marked_problems(findings, text):
    marked = [
        (number, *match.groups())
        for number, line in enumerate(text.splitlines(), 1)
        if (match := re.search("# (error|warning): (.*)", line))
    ]
    found = "\n".join(map(str, findings.problems))
    assert [(each.line, each.severity) for each in findings.problems] == [each[:2] for each in marked], found
    for problem, (_, _, message) in zip(findings.problems, marked, strict=True):
        assert message in problem.message, found
        assert problem.file.endswith("process.yaml")
    assert bool(findings.processes) == ("# error" not in text)


def whole(case):
    """A case is the states before `z`, and then, after `---`, any other top-level keys."""
    states, _, rest = dedent(case).lstrip("\n").partition("---\n")
    return f"name: p\ninitial: a\nstates:\n{re.sub('(?m)^(?=.)', '  ', states)}  z: {{end: completed}}\n{rest}"
