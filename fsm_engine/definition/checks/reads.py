"""Checks of expressions: each parses, and reads only what can exist where it stands."""

from collections import defaultdict
from collections.abc import Mapping

from fsm_engine.definition.checks import calendars
from fsm_engine.definition.checks.results import Results, out_of_view
from fsm_engine.definition.checks.sites import AT_ANY_TIME, AT_THE_START, IN_ROWS, Site, sites_in
from fsm_engine.definition.checks.subject import Subject
from fsm_engine.definition.expressions.templates import ExpressionError, Path, parse
from fsm_engine.definition.fields import fields_at, show_location
from fsm_engine.definition.loading.damage import Damage
from fsm_engine.definition.loading.source import Source
from fsm_engine.definition.schema import Definition, FieldSpec
from fsm_engine.support.text import misspelt

_ALWAYS = ("input", "vars", "steps", "now", "started_at", "instance_id")
_IN_FOR_EACH = ("item", "index")


def check(subject: Subject, sites: Mapping[Subject, list[Site]], parent: Results | None = None) -> None:
    """Its branches too, each with what it inherits."""
    results = Results(subject, parent)
    names = (*_ALWAYS, *_IN_FOR_EACH) if subject.is_in_for_each else _ALWAYS
    for site in sites[subject]:
        try:
            references = parse(site.source).references()
        except ExpressionError as error:
            subject.error(site.path, str(error))
            continue
        calendars.check_expression(subject, site.path, site.source)
        for reference in references:
            match reference:
                case ("vars" | "steps" as name, *_) if site.path[0] in AT_THE_START:
                    subject.error(
                        site.path, f"`{site.path[0]}` is computed at the start, so it cannot read `{name}`"
                    )
                case ("now", *_) if site.path[0] in AT_ANY_TIME:
                    subject.error(site.path, f"`{site.path[0]}` cannot read `now`, which never stays the same")
                case ("input", *keys):
                    _check_fields(subject, site, "input", subject.definition.input, tuple(keys))
                case ("vars", *_) if site.path[0] == "vars":
                    subject.error(site.path, "a starting value cannot read the variables")
                case ("vars", str(name), *_) if name not in subject.visible_variables:
                    _report_variable(subject, site, name)
                case ("steps", str(name), *keys):
                    results.check(site, name, tuple(keys), may_wait=site.path[0] in AT_ANY_TIME)
                case (str(name), *keys) if name in IN_ROWS:
                    _check_row_name(subject, site, name, tuple(keys))
                case (str(name), *_) if name not in names:
                    _report_name(subject, site, name, names)
    for branch in subject.branches:
        check(branch, sites, results)


def results_read(definition: Definition) -> dict[str, set[str]]:
    """By state: the results from outside its branches that it, or they, read."""
    return _results_read(Subject(definition, Source(None), Damage()))


def _results_read(subject: Subject) -> dict[str, set[str]]:
    found = defaultdict[str, set[str]](set)
    for site in sites_in(subject):
        for reference in parse(site.source).references():
            if site.state and reference[0] == "steps":
                found[site.state].update(map(str, reference[1:2]))
    for branch in subject.branches:
        assert branch.origin is not None
        found[branch.origin.state] |= set().union(*_results_read(branch).values()) - branch.states.keys()
    return found


def _check_fields(
    subject: Subject, site: Site, what: str, fields: Mapping[str, FieldSpec] | None, keys: Path
) -> None:
    for depth, key in enumerate(keys):
        declared = fields_at(fields, keys[:depth])
        if declared is not None and isinstance(key, str) and key not in declared:
            owner = what + show_location(keys[:depth])
            subject.unknown(site.path, f"{owner} has no declared field {key!r}", key, declared)
            return


def _check_row_name(subject: Subject, site: Site, name: str, keys: Path) -> None:
    kind, parts = IN_ROWS[name]
    if site.exit is None or site.exit.kind != kind or site.path[: len(site.exit.path)] != site.exit.path:
        subject.error(site.path, f"`{name}` exists only in the rows of `{kind}`; `set` a variable there")
    elif keys and keys[0] not in parts:
        subject.error(site.path, f"`{name}` has no field {keys[0]!r}; it has {', '.join(parts)}")
    elif keys[:1] == ("data",):
        _check_fields(subject, site, "event.data", subject.definition.events.get(site.exit.key), keys[1:])


def _report_variable(subject: Subject, site: Site, name: str) -> None:
    owner = subject.other_table(lambda table: name in table.own_variables)
    if owner and not subject.was_left_out(name):
        subject.error(site.path, f"the variable {name!r} {out_of_view(subject, owner)}")
    else:
        subject.unknown(site.path, f"nothing sets the variable {name!r}", name, subject.visible_variables)


def _report_name(subject: Subject, site: Site, name: str, names: tuple[str, ...]) -> None:
    fields = subject.definition.input or {}
    owners = {"input": fields, "vars": subject.visible_variables, "steps": subject.visible_states}
    for owner, known in owners.items():
        if name in known:
            subject.error(site.path, f"unknown name {name!r}; did you mean '{owner}.{name}'?")
            return
    if name in _IN_FOR_EACH:
        subject.error(site.path, f"`{name}` exists only inside the `do` of a `for_each`")
    elif not subject.was_left_out(name):
        match = misspelt(name, (*names, *IN_ROWS))
        hint = f"did you mean {match!r}?" if match else f"the names are: {', '.join(names)}"
        subject.error(site.path, f"unknown name {name!r}; {hint}")
