"""The branches under an instance, one to a line."""

import shlex
from collections.abc import Iterator

from rich.text import Text

from fsm_engine.cli.output import safe
from fsm_engine.cli.target import Target
from fsm_engine.cli.tree import Branch, Progress, Tree
from fsm_engine.cli.views import words
from fsm_engine.models import BranchCounts

_LONGEST_ITEM, _LONGEST_MESSAGE = 40, 200


def tree_lines(target: Target, id: str, tree: Tree, margin: str = "  ") -> Iterator[Text]:
    for progress in tree.progress:
        yield Text(margin + progress_line(progress))
        branches = [each for each in tree.branches if each.parent_state == progress.state]
        labels = [Text(f"{margin}  {_label(each)}") for each in branches]
        places = [_place(each, is_closing=progress.closing) for each in branches]
        for column in labels, places:
            width = max((cell.cell_len for cell in column), default=0)
            for cell in column:
                cell.pad_right(width - cell.cell_len + 2)
        for branch, name, place in zip(branches, labels, places, strict=True):
            yield Text.assemble(name, place, (safe(branch.id), "dim"))
            if branch.error and not _is_told_below(branch):
                yield Text(f"{margin}    {_shortened(branch.error['message'])}", "red")
            if branch.tree:
                yield from tree_lines(target, branch.id, branch.tree, margin + "    ")
    if tree.omitted:
        command = target.command_line("list", options=f"--parent {shlex.quote(id)}")
        yield Text.assemble(f"{margin}{tree.omitted:,} not shown; to list all: ", (safe(command), "cyan"))
    if (deepest := tree.deepest_failed) and deepest.error:
        yield Text.assemble(f"{margin}the deepest failure: ", _place(deepest), (f"  {safe(deepest.id)}", "dim"))
        yield Text(f"{margin}  {_shortened(deepest.error['message'])}", "red")


def _is_told_below(branch: Branch) -> bool:
    below = [*branch.tree.branches, branch.tree.deepest_failed] if branch.tree else []
    return any(each and each.error == branch.error for each in below)


def progress_line(progress: Progress | BranchCounts) -> str:
    if isinstance(progress, Progress) and progress.detached:
        return f"{safe(progress.state)}: detached"
    rest = {
        "needed": progress.needed != progress.total and progress.needed,
        "failed to undo" if progress.closing else "failed": progress.failed,
        "cancelled": progress.cancelled,
        "not started": progress.total - progress.started,
    }
    others = "".join(f", {count:,} {what}" for what, count in rest.items() if count)
    closed = "; these branches are closed" if progress.closing else ""
    return f"{safe(progress.state)}: {progress.completed:,} of {progress.total:,} completed{others}{closed}"


def _label(branch: Branch) -> str:
    # The name comes first: a `parallel` inside a `for_each` also has that one's index.
    if branch.branch is not None:
        return safe(branch.branch)
    if branch.index is not None and branch.erased_at:
        return f"[{branch.index}]"
    if branch.index is not None:
        item = words.value(branch.item, _LONGEST_ITEM)
        return f"[{branch.index}] {item[:_LONGEST_ITEM]}{'...' if len(item) > _LONGEST_ITEM else ''}"
    return f"call {safe(branch.process)}"


def _place(branch: Branch, *, is_closing: bool = False) -> Text:
    why = f"{'undo: ' * is_closing}{branch.error['type']}" if branch.error else branch.reason
    status = words.status_because(branch.status, "erased" if branch.erased_at else why)
    return Text.assemble(status, f" in {safe(branch.state)}")


def _shortened(message: str) -> str:
    return safe(message[:_LONGEST_MESSAGE]) + ("..." if len(message) > _LONGEST_MESSAGE else "")
