"""The shape of what a direct reference reads, such as `input.order.total` or `steps.quote.price`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime
from types import NoneType

from fsm_engine.definition.checks.subject import Subject
from fsm_engine.definition.checks.types import shapes
from fsm_engine.definition.checks.types.returns import Returns
from fsm_engine.definition.checks.types.shapes import NULL, Form, Shape, described, either, unless_null
from fsm_engine.definition.expressions.evaluator import DATE_PARTS, TIME_PARTS
from fsm_engine.definition.expressions.templates import Path, parse
from fsm_engine.definition.fields import show_location
from fsm_engine.definition.schema import Fields, FieldSpec, Work
from fsm_engine.definition.schema_types import is_expression
from fsm_engine.definition.signatures import StepFunction
from fsm_engine.support.text import did_you_mean, listing
from fsm_engine.values import Value

_GIVE_A_RESULT = ("run", "lookup")
_PARTS_OF: dict[type, tuple[str, ...]] = {date: DATE_PARTS, datetime: TIME_PARTS}
_RETURN_A_VALUE = "return a value, and declare its type"
_WHOLE_NUMBER = (Form(int),)


@dataclass(frozen=True)
class Read:
    name: str
    shape: Shape
    steps: tuple[str, ...] = ()
    """Those whose return types give the shape."""
    is_result: bool = False
    fault: str | None = None
    """Why it can read nothing."""

    @property
    def basis(self) -> str:
        """The start of a sentence about it."""
        return f"by the return type of {' and '.join(map(repr, self.steps))}, " if self.steps else ""


_UNKNOWN = Read("", None)


class References:
    """Of one sound process. It works out only what is read."""

    def __init__(self, functions: Mapping[str, StepFunction]) -> None:
        self._functions = functions
        self._returns = Returns()
        self._fields: dict[int, Shape] = {}
        self._steps: dict[str, Shape] = {}

    def read(self, subject: Subject, reference: Path, event: str | None = None) -> Read:
        match reference:
            case ("input", *keys):
                return self._declared("input", subject.definition.input, tuple(keys))
            case ("event", "data", *keys) if event:
                return self._declared("event.data", subject.definition.events.get(event), tuple(keys))
            case ("steps", str(state), *keys):
                return self._result(subject, state, tuple(keys))
            case ("item", *keys):
                return _follow(self._item(subject), tuple(keys))
            case ("index", *keys):
                return _follow(Read("index", _WHOLE_NUMBER), tuple(keys))
        return _UNKNOWN

    def of_template(self, subject: Subject, template: Value) -> Read:
        """Of one that is a direct reference and nothing else."""
        reference = parse(template[1:]).as_path() if is_expression(template) else None
        return self.read(subject, reference or ())

    def _declared(self, name: str, fields: Fields | None, keys: Path) -> Read:
        if fields is None:
            return _UNKNOWN
        if not keys:
            whole = {key: self._field(spec) for key, spec in fields.items()}
            return Read(name, (Form(dict, fields=whole, is_closed=True),))
        spec = fields.get(keys[0]) if isinstance(keys[0], str) else None
        return _follow(Read(name + show_location(keys[:1]), self._field(spec) if spec else None), keys[1:])

    def _field(self, spec: FieldSpec) -> Shape:
        if id(spec) not in self._fields:
            self._fields[id(spec)] = shapes.of_field(spec)
        return self._fields[id(spec)]

    def _item(self, subject: Subject) -> Read:
        for table in subject.lineage:
            if table.origin and table.origin.path[2] == "do":
                parent = table.origin.parent
                items = self.of_template(parent, parent.states[table.origin.state].for_each)
                lists = [form.element for form in items.shape or () if form.kind is list]
                return replace(items, name="item", shape=either(lists), fault=None)
        return _UNKNOWN

    def _result(self, subject: Subject, state: str, keys: Path) -> Read:
        works = [table.states[state] for table in subject.lineage if state in table.named_states]
        if len(works) != 1:
            # A branch's result replaces an ancestor's of the same name, once it is there.
            return _UNKNOWN
        work: Work = works[0]
        name = f"steps.{state}"
        while keys and (branch := _branch_at(work, keys[0])):
            work, name, keys = branch, name + show_location(keys[:1]), keys[1:]
        return _follow(Read(name, self._of_work(work), _givers(work), is_result=True), keys)

    def _of_work(self, work: Work) -> Shape:
        """A branch with a table of its own has no work, and its output is not followed."""
        if work.parallel:
            return (Form(dict, fields={name: self._of_work(branch) for name, branch in work.parallel.items()}),)
        if work.do:
            return (Form(list, element=self._of_work(work.do)),)
        return either(map(self._of_step, _givers(work)))

    def _of_step(self, name: str) -> Shape:
        if name not in self._steps:
            function = self._functions.get(name)
            self._steps[name] = self._returns.shape(function.return_hint()) if function else None
        return self._steps[name]


def _branch_at(work: Work, key: str | int) -> Work | None:
    return work.do if isinstance(key, int) else (work.parallel or {}).get(key)


def _givers(work: Work) -> tuple[str, ...]:
    """The steps that may give its result, or none if one of them has no function."""
    external, own = work.steps(external=True), work.steps(external=False)
    return () if external.keys() & _GIVE_A_RESULT else tuple(own[key] for key in _GIVE_A_RESULT if key in own)


def _follow(read: Read, keys: Path) -> Read:
    for key in keys:
        if read.shape is None:
            break
        forms = unless_null(read.shape)
        parts = [_part(form, key) for form in forms]
        if all(part == () for part in parts):
            return replace(read, shape=None, fault=f"{read.basis}`{read.name}` {_lacks(forms, key)}")
        read = replace(read, name=read.name + show_location((key,)), shape=either(parts))
    if not (read.shape and read.is_result):
        return read
    if all(form.kind is NoneType for form in read.shape):
        return replace(read, shape=None, fault=f"{read.basis}`{read.name}` is always null; {_RETURN_A_VALUE}")
    # Nothing enforces a return type, and an operator may give a result by hand.
    return replace(read, shape=(*read.shape, NULL))


def _part(form: Form, key: str | int) -> Shape:
    """Empty if it has no such part."""
    if isinstance(key, int):
        return form.element if form.kind is list else (Form(str),) if form.kind is str else ()
    if form.kind is dict:
        return form.fields.get(key, () if form.is_closed else form.element)
    return _WHOLE_NUMBER if key in _PARTS_OF.get(form.kind, ()) else ()


def _lacks(forms: tuple[Form, ...], key: str | int) -> str:
    what = f"element [{key}]" if isinstance(key, int) else f"field {key!r:.60}"
    known = list(dict.fromkeys(name for form in forms for name in form.fields or _PARTS_OF.get(form.kind, ())))
    if known:
        advice = did_you_mean(str(key), known) or f"; its fields are: {listing(known)}"
    elif forms[0].kind is NoneType:
        advice = f"; {_RETURN_A_VALUE}"
    else:
        advice = "; pick an element first, as in [0]" if forms[0].kind is list else "; read it as a whole"
    is_record = isinstance(key, str) and all(form.kind is dict for form in forms)
    return f"has no {what}{advice}" if is_record else f"is {described(forms)}, which has no {what}{advice}"
