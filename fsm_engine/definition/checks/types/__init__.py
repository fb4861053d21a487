"""Warnings about types, where a direct reference meets a literal, a parameter or a called process's field.

There is no type system: nothing is inferred through a variable, an operator or a function. A warning is given only
if no value that the declaration allows could work, and the evaluator and the validators themselves are asked that.
"""

from collections.abc import Iterator, Mapping
from functools import partial

from fsm_engine.definition.checks.processes import Processes
from fsm_engine.definition.checks.sites import Site
from fsm_engine.definition.checks.subject import Subject
from fsm_engine.definition.checks.types import comparisons, needs
from fsm_engine.definition.checks.types.needs import Misfit, Needs, misfit
from fsm_engine.definition.checks.types.references import Read, References
from fsm_engine.definition.checks.types.shapes import Form, described, one_of
from fsm_engine.definition.expressions.templates import Path, expressions_in, parse
from fsm_engine.definition.fields import show_location
from fsm_engine.definition.schema import FieldSpec, State
from fsm_engine.definition.schema_types import is_expression
from fsm_engine.definition.signatures import StepFunction
from fsm_engine.values import Value


def check(
    sites: Mapping[Subject, list[Site]], functions: Mapping[str, StepFunction], processes: Processes
) -> None:
    """Of a process with no errors, since a faulty declaration tells nothing."""
    types = _Types(functions, processes)
    for subject, its_sites in sites.items():
        for site in its_sites:
            types.check_expression(subject, site)
        for name, state in subject.states.items():
            if state.args:
                types.check_args(subject, name, state)
            elif state.for_each:
                types.check_list(subject, name, state)
            elif state.call:
                types.check_call(subject, name, state.call, state.input)


class _Types:
    def __init__(self, functions: Mapping[str, StepFunction], processes: Processes) -> None:
        self._functions = functions
        self._processes = processes
        self._references = References(functions)
        self._parameters: dict[tuple[str, str], Needs] = {}
        self._inputs: dict[str, Needs] = {}

    def check_expression(self, subject: Subject, site: Site) -> None:
        expression = parse(site.source)
        read = partial(self._references.read, subject, event=site.exit.key if site.exit else None)
        reads = [read(reference) for reference in expression.references()]
        for each in reads:
            if each.fault:
                subject.warn(site.path, each.fault)
        if any(each.shape for each in reads):
            for message in comparisons.findings(expression.tree, read):
                subject.warn(site.path, message)

    def check_list(self, subject: Subject, name: str, state: State) -> None:
        read = self._references.of_template(subject, state.for_each)
        if read.shape and all(form.kind is not list for form in read.shape):
            subject.warn(
                ("states", name, "for_each"),
                f"`for_each` needs a list, but {read.basis}`{read.name}` is {described(read.shape)}: "
                "entering this state is the error NotAList",
            )

    def check_args(self, subject: Subject, name: str, state: State) -> None:
        # One that is all literal has been given to the hint itself.
        computed = {key: template for key, template in state.args.items() if any(expressions_in(template))}
        for step in state.steps(external=False).values() if computed and self._functions else ():
            for key, template in computed.items():
                if (step, key) not in self._parameters:
                    self._parameters[step, key] = needs.of_parameter(self._functions[step].schema_of(key))
                for keys, read, found in self._misfits(subject, template, self._parameters[step, key], (key,)):
                    taker = f"the parameter {show_location((*keys, *found.keys))[1:]} of {step!r}"
                    subject.warn(("states", name, "args", *keys), _message(read, found, taker, "the hint"))

    def check_call(self, subject: Subject, name: str, process: str, given: Value) -> None:
        if process not in self._inputs:
            callee = self._processes.find(process)
            whole = FieldSpec.model_construct(type="dict", fields=callee.input if callee else None)
            self._inputs[process] = needs.of_field(whole)
        for keys, read, found in self._misfits(subject, given or {}, self._inputs[process], ()):
            taker = f"the input{show_location((*keys, *found.keys))} of {process!r}"
            subject.warn(("states", name, "input", *keys), _message(read, found, taker, "that declaration"))

    def _misfits(
        self, subject: Subject, template: Value, wanted: Needs, keys: Path
    ) -> Iterator[tuple[Path, Read, Misfit]]:
        if wanted is None:
            return
        if is_expression(template):
            read = self._references.of_template(subject, template)
        elif isinstance(template, dict | list):
            read = Read("", (Form(type(template)),))
            if len(takers := [need for need in wanted if type(template) in need.kinds]) == 1:
                for key, part in template.items() if isinstance(template, dict) else enumerate(template):
                    inner = takers[0].fields.get(key, takers[0].element)  # type: ignore[arg-type]
                    yield from self._misfits(subject, part, inner, (*keys, key))
        else:
            read = Read("", one_of([template.removeprefix("=") if isinstance(template, str) else template]))
        if found := misfit(read.shape, wanted):
            yield keys, read, found


def _message(read: Read, found: Misfit, taker: str, declaration: str) -> str:
    if not read.name:
        return f"this {found.given}, but {taker} {found.wanted}; give it such a value, or change {declaration}"
    is_scalar = not found.keys and all(form.kind not in (list, dict) for form in read.shape or ())
    wants_text = found.wanted in ("takes text", "takes text or null")
    advice = f"write `=str({read.name})`" if is_scalar and wants_text else "pass a value that fits"
    what = f"{read.basis}`{read.name}{show_location(found.keys)}` {found.given}"
    return f"{what}, but {taker} {found.wanted}; {advice}, or change {declaration}"
