"""One command for every instance that the filters match."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from fsm_engine.cli.asking import DryRun, Yes, confirm, safe_to_repeat
from fsm_engine.cli.filters import InstanceFilters
from fsm_engine.cli.options import VersionedSignature
from fsm_engine.cli.output import safe, say, say_aside, say_json, with_options
from fsm_engine.cli.progress import progress_bar
from fsm_engine.cli.target import Target
from fsm_engine.cli.views import stays
from fsm_engine.cli.views.instance import say_in_brief
from fsm_engine.models import BulkResult
from fsm_engine.narration import outcomes
from fsm_engine.narration.phrases import counted
from fsm_engine.support.text import listing

if TYPE_CHECKING:
    from fsm_engine.engine import Engine
    from fsm_engine.queries.selection import Selection

Verb = Literal["pause", "resume", "retry", "cancel", "move", "erase"]

_DONE = {
    "pause": "paused",
    "resume": "resumed",
    "retry": "ended the backoff of",
    "cancel": "cancelled",
    "move": "moved",
    "erase": "erased",
}
_METHODS = {"retry": "retry_now", "move": "change_revision"}
_REACH = {
    "resume": "a resume reaches only through a parent that is in error",
    "retry": "a retry does not reach through their parents",
}
_QUICK_TO_PREVIEW = 1_000


@dataclass(frozen=True)
class BulkOptions:
    everything: Annotated[bool, typer.Option("--all", help="Every instance, with no filter.")] = False
    dry_run: DryRun = False
    yes: Yes = False


def refuse_with_an_id(filters: InstanceFilters, bulk: BulkOptions, *, rate: str | None = None) -> None:
    if filters.given() or bulk.everything:
        raise typer.BadParameter("give an id, or filters or --all, not both")
    if bulk.dry_run or rate is not None:
        raise typer.BadParameter(f"{'--dry-run' if bulk.dry_run else '--rate'} goes with filters, not with an id")


def command_one_or_many(
    verb: Verb,
    id: str | None,
    target: Target,
    filters: InstanceFilters,
    bulk: BulkOptions,
    signature: VersionedSignature,
    *,
    as_json: bool,
) -> None:
    """For a command with no options of its own."""
    if id is None:
        command_many(verb, target, filters, bulk, signature, as_json=as_json)
        return
    refuse_with_an_id(filters, bulk)
    with target.open() as engine:
        instance = getattr(engine, _METHODS.get(verb, verb))(id, **signature.keywords())
        say_in_brief(engine, target, instance, as_json=as_json)


def command_many(
    verb: Verb,
    target: Target,
    filters: InstanceFilters,
    bulk: BulkOptions,
    signature: VersionedSignature,
    *,
    as_json: bool,
    **settings: Any,
) -> None:
    """`settings` are further keyword arguments of the Selection's command."""
    from fsm_engine import admin
    from fsm_engine.runtime import arguments

    if not (filters.narrows or bulk.everything):
        raise typer.BadParameter("give an id, a filter such as --status, or --all")
    if signature.expected_version is not None:
        raise typer.BadParameter("--expected-version goes with an id, not with filters")
    # The engine would find these mistakes only after the question.
    settings |= arguments.signature(signature.actor, signature.note)
    if settings.get("rate") is not None:
        arguments.gap_of_rate(settings["rate"])
    result = BulkResult(matched=0, changed=0, skipped={})
    aside = None
    with target.open() as engine:
        # Old revisions keep their finished instances, which would each be listed as skipped.
        selection = filters.select(engine, finished=False if verb == "move" else None)
        revisions = (
            admin.selections.target_revisions(selection, settings["to"], settings["states"])
            if verb == "move"
            else {}
        )
        if verb in _REACH and not as_json:
            _tell_of_branches(engine, filters, _REACH[verb])
        if bulk.yes or bulk.dry_run:
            # This also finds a --where that fails on some instance, before any is changed.
            count = selection.count()
        else:
            # The answer is about these, as they are now.
            seen = {each.uid: each.seen for each in admin.selections.preview(selection)}
            selection, count = admin.selections.as_previewed(selection, seen, revisions), len(seen)
        if count:
            if not (bulk.yes or bulk.dry_run):
                if verb in ("cancel", "erase") or (verb == "move" and settings.get("force")):
                    _preview(verb, selection, count, settings)
                confirm(f"{verb.capitalize()} {counted(count, 'instance')}{_how(verb, settings, revisions)}?")
            command = getattr(selection, _METHODS.get(verb, verb))
            with safe_to_repeat(), progress_bar("dry run" if bulk.dry_run else verb, count) as progress:
                result = command(dry_run=bulk.dry_run, progress=progress, **settings)
            if verb == "resume" and result.changed and not bulk.dry_run:
                aside = _parents_left_in_error(engine, target, filters)
        else:
            filters.refuse_unknown_names(engine)
            aside = None if as_json else filters.why_none(engine)
    if as_json or result.matched:
        say_outcome(verb, result, dry_run=bulk.dry_run, as_json=as_json)
    elif not aside:
        say_aside("no instance matches")
    if aside:
        say_aside(safe(aside))


def _preview(verb: Verb, selection: "Selection", count: int, settings: dict[str, Any]) -> None:
    """What a cancel or an erasure leaves behind, or a forced move could break, is told before the question."""
    with progress_bar("preview", count, is_shown=count > _QUICK_TO_PREVIEW) as progress:
        preview = getattr(selection, _METHODS.get(verb, verb))(dry_run=True, progress=progress, **settings)
    if preview.skipped:
        say_aside(f"{len(preview.skipped):,} would be skipped; --dry-run says why")
    for line in stays.of_bulk(preview, is_preview=True):
        say_aside(line)
    for text in (*_kept(verb, preview, is_preview=True), *map(safe, outcomes.overridden(preview))):
        say_aside(text)


def _tell_of_branches(engine: "Engine", filters: InstanceFilters, reach: str) -> None:
    if filters.limit is None and (others := filters.branches_left_out(engine, finished=False)):
        which = "the filters" if filters.where is None else "apart from --where, the filters"
        say_aside(
            f"{which} also match {others:,} of the branches and called children, which {reach}; "
            "add --branches to include them"
        )


def _parents_left_in_error(engine: "Engine", target: Target, filters: InstanceFilters) -> str | None:
    from fsm_engine import admin

    if filters.parent is not None:
        parent = engine.get(filters.parent)
        if parent.error and parent.branches:
            return (
                f"their parent stays in error until it is resumed too: {target.command_line('resume', parent.id)}"
            )
    elif filters.branches or filters.alert:
        failed = InstanceFilters(process=filters.process, status="error")
        if any(root.branches for root in admin.selections.in_outline(failed.select(engine)).page().items):
            command = target.command_line("list", options=failed.as_options())
            return f"a parent stays in error until it is resumed too; see: {command}"
    return None


def _how(verb: Verb, settings: dict[str, Any], revisions: dict[str, int]) -> str:
    """The end of the question."""
    if verb == "retry":
        return " now"
    if verb == "erase":
        return " for good, with any branches"
    if verb == "move":
        risk = ", even if that could break an invariant" if settings.get("force") else ""
        return f" to {listing(f'revision {number} of {name!r}' for name, number in revisions.items())}{risk}"
    undoing = "undoing what can be undone" if settings.get("undo") else "with no undo"
    forced = ", even in a state that is not cancellable" if settings.get("force") else ""
    return f" for good, {undoing}{forced}" if verb == "cancel" else ""


def _kept(verb: Verb, result: BulkResult, *, is_preview: bool) -> list[str]:
    return [safe(outcomes.kept(result, is_preview=is_preview))] if verb == "erase" and result.changed else []


def say_outcome(verb: Verb, result: BulkResult, *, dry_run: bool, as_json: bool) -> None:
    if as_json:
        say_json(result)
        return
    did, skipped = (f"would {verb}", "would skip") if dry_run else (_DONE[verb], "skipped")
    rest = f", {skipped} {len(result.skipped):,}" if result.skipped else ""
    done = result.changed if dry_run else result.changed - result.undoing
    undoing = "" if done == result.changed else f"; {result.undoing:,} more must first run undos, which may fail"
    say(
        *(safe(f"{skipped} {id}: {with_options(why)}") for id, why in result.skipped.items()),
        *stays.of_bulk(result, is_preview=dry_run),
        *_kept(verb, result, is_preview=dry_run),
        *map(safe, outcomes.overridden(result)),
        f"{did} {done:,} of {counted(result.matched, 'instance')}{rest}{undoing}",
    )
