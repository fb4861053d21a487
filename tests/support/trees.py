"""Small branches, and ways to look at a tree."""

from tests.support.processes import DONE, Script, where

WORK = {"run": "work", "undo": "undo"}


def machine(**states):
    """A branch that starts in its first state, and whose output is its variable `out`."""
    end = {**DONE, "output": "=get(vars, 'out', None)"}
    return {"initial": next(iter(states)), "states": {**states, "done": states.get("done", end)}}


def waits_for(event, **first):
    """A branch that does the `first` work, if any, and then waits."""
    return machine(wait={**first, "on": {event: "done"}})


def each(items, do=WORK, **options):
    """The one state `fan`."""
    return {"fan": {"for_each": items, "do": do, "next": "done", **options}}


def both(branches, **options):
    return {"fan": {"parallel": branches, "next": "done", **options}}


def by_item(**scripts):
    """A step that follows one script for each item, and otherwise returns the item."""
    scripts = {item: Script(*script) for item, script in scripts.items()}
    return Script(lambda ctx: scripts[ctx.item](ctx) if ctx.item in scripts else ctx.item)


def branches(engine, id="i"):
    return list(engine.instances(parent=id))


def ids(engine, id="i"):
    return [branch.id for branch in branches(engine, id)]


def statuses(engine, id="i"):
    return [where(engine, branch).split()[0] for branch in ids(engine, id)]


def items(script):
    return [ctx.item for ctx in script.calls]
