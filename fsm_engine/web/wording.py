"""The engine's messages as a page shows them: names as code, and advice that names a control, not an argument."""

import re

from markupsafe import Markup

# What stands in quotes is an id or a value, and its backticks are its own.
_QUOTED_OR_NAME = re.compile(r"""((?<![\w`\\])(?:'(?>[^'\\\n]|\\.)*+'|"(?>[^"\\\n]|\\.)*+")|`[^`\n]++`)""")
_FORCE = {"repair": "tick “Force it” under Repair", "cancel": "tick “Force the cancel” under Cancel"}
_INSTEAD = {
    "`repair` it with `goto` and `force`": "under Repair, choose a state for “Move it to” and tick “Force it”",
    "resume with `result` if it did, or with `force` to run it again": "answer “Did it happen?”",
    "pass `wait`, or `send` the event": "try again in a moment",
    "pass `wait`": "try again in a moment",
}


def with_code(text: str) -> Markup:
    """All of the text is escaped."""
    return Markup().join(
        Markup("<code>{}</code>").format(part[1:-1]) if position % 2 and part.startswith("`") else part
        for position, part in enumerate(_QUOTED_OR_NAME.split(text))
    )


def refusal(text: str, command: str = "") -> Markup:
    """`command` is that of the button that was pressed, if the page has its form."""
    for advice, instead in (_INSTEAD | {"pass `force`": _FORCE.get(command, "force it")}).items():
        # Advice comes last. Anywhere else, these words are someone's own.
        before, found, after = text.rpartition(advice)
        if found and after in ("", " if you mean that"):
            return with_code(before + instead + after)
    return with_code(text)
