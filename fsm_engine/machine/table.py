"""A definition compiled once: its machine, its expressions and its field tables."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from fsm_engine.definition import addressing, branches
from fsm_engine.definition.checks.reads import results_read
from fsm_engine.definition.exits import Exit, Kind, exits_by_state, reachable
from fsm_engine.definition.expressions.templates import Expression, Scope, Template, compile_template, parse
from fsm_engine.definition.expressions.workdays import scope_of
from fsm_engine.definition.fields import FieldTable
from fsm_engine.definition.ranks import valid_priority, valid_tenant
from fsm_engine.definition.schema import Defaults, Definition, State, Task
from fsm_engine.limits import Limits
from fsm_engine.machine.automaton import Automaton
from fsm_engine.machine.failures import OUTCOME_UNKNOWN, Failure
from fsm_engine.machine.steps.attempts import Work
from fsm_engine.machine.steps.needs import Need
from fsm_engine.machine.steps.retries import Policy


@dataclass(frozen=True)
class Transition:
    to: str | None
    changes: dict[str, Template]
    """Its `set` and its `append`, if it has them."""
    row: int | None
    """Its place among the state's exits, unless it is the only one of its kind."""
    refusal: Template | None


@dataclass(frozen=True)
class Ahead:
    """What a state, or any state that can follow it, has in it, its branches included."""

    events: list[str]
    processes: list[str]
    """Those that it calls and waits for."""


@dataclass(frozen=True)
class Alarm:
    """When a timer is due: a duration from entering the state, or a moment."""

    time: Template
    is_delay: bool


class FanOut:
    """The work of a state that has branches."""

    def __init__(self, state: State) -> None:
        self.name = "parallel" if state.parallel else "for_each" if state.do else "call"
        self.guards = {
            name: parse(each.when) if each.when else None for name, each in branches.declared(state).items()
        }
        self.items = compile_template(state.for_each) if state.do else None
        self.join = compile_template(state.join)
        self.max_parallel = compile_template(state.max_parallel)
        self.process = state.call
        self.input = compile_template(state.input)
        self.is_detached = state.detach


class TaskRules:
    """Who may decide a state's own events."""

    def __init__(self, name: str, state: State, task: Task) -> None:
        self.events = list(state.on)
        self.title = compile_template(task.title) if task.title else lambda _: state.description or name
        self.roles = compile_template(task.roles) if task.roles else None
        self.exclude = compile_template(task.exclude)
        self.approvals = compile_template(task.approvals)
        self.due = None if task.due is None else compile_template(task.due)


class Node:
    """One state."""

    def __init__(self, name: str, state: State, exits: list[Exit], defaults: Defaults) -> None:
        self.name = name
        self.end = state.end
        self.settles = state.settle
        self.is_cancellable = state.cancellable
        self.alert_after = state.alert_after
        self.has_next = state.next is not None
        self.events = dict.fromkeys(exit.key for exit in exits if exit.kind == "on").keys()
        self.task = TaskRules(name, state, state.task) if state.task else None
        self.sendable = self.events - state.on.keys() if state.task else self.events
        """The events that it may take from a mailbox."""
        self.guards = [(exit.key, exit.row.when) for exit in exits if exit.kind == "on" and exit.row.when]
        self.guards_read_time = any("now" in parse(when).names for _, when in self.guards)
        self.rows_read = any(
            row.when or row.set or row.append or row.refuse for row in (each.row for each in exits)
        )
        """Whether any row needs the values that expressions read."""
        self.catches = state.catch.keys()
        self.alarms = [
            Alarm(compile_template(timer.delay if timer.at is None else timer.at), is_delay=timer.at is None)
            for timer in state.after
        ]
        self.run = Policy.of_step(state.run, state, defaults) if state.run else None
        self.fan_out = FanOut(state) if state.has_branches else None
        self.has_work = state.has_work
        undo, lookup = state.undo, state.lookup_in_full if state.run else None
        self.undo = Policy.of(undo.run, undo, defaults, state.is_external(undo)) if undo else None
        self.undoes_in_doubt = bool(state.undo and state.undo.even_if_failed)
        self.is_at_most_once = state.delivery == "at_most_once"
        self.has_stake = bool(state.undo) or self.is_at_most_once
        """Someone must hear of it if an effect of its step is neither checkpointed nor undone."""
        self.lookup = Policy.of(lookup.run, state, defaults, state.is_external(lookup)) if lookup else None
        """As a cancel runs it, on its own."""
        self.args = compile_template(state.args) if state.args else None
        self.arguments = tuple(sorted(state.args))
        self.key: Expression | None = parse(state.idempotency_key) if state.idempotency_key else None
        self.requirements = [parse(source) for source in state.require]
        self.output = None if state.output is None else compile_template(state.output)

    def listens(self, is_done: bool) -> bool:
        """With `next`, events and timers race the work. Without it, they wait for the work."""
        return self.has_next or not self.has_work or is_done

    def catching(self, failure: Failure) -> list[tuple[str, Failure]]:
        """The keys of `catch` that match, most specific first, each with the failure that it names."""
        cause, any = failure.cause, [] if failure.type == OUTCOME_UNKNOWN else ["any"]
        keys = [(name, cause) for name in cause.lineage] if cause else []
        keys += [(name, failure) for name in (*failure.lineage, *any)]
        return [(key, named) for key, named in keys if key in self.catches]


class Table:
    """One revision of a process, or one branch of it."""

    def __init__(
        self, definition: Definition, revision: int, limits: Limits, parent: "Table | None" = None, name: str = ""
    ) -> None:
        self.path: str | None = f"{parent.path}/{name}" if parent and parent.path else name or None
        self.root: Table = parent.root if parent else self
        self.definition: Definition = definition
        self.process = definition.name
        self.revision = revision
        self.limits = limits
        self.exits = exits_by_state(definition)
        self.nodes = {
            name: Node(name, state, self.exits[name], definition.defaults)
            for name, state in definition.states.items()
        }
        if any(each.undone_if_cancelled for each in self.root.definition.invariants.values()):
            self._shield_ends()
        self.has_branches = any(node.fan_out for node in self.nodes.values())
        self.input: FieldTable = parent.input if parent else FieldTable(definition.input)
        self.calendar: Scope = parent.calendar if parent else scope_of(definition.calendar)
        """A part of every scope in which its expressions are evaluated."""
        self.starting_vars = {name: compile_template(value) for name, value in definition.vars.items()}
        self.ranks = {
            key: (compile_template(given), valid)
            for key, valid in (("tenant", valid_tenant), ("priority", valid_priority))
            if (given := getattr(definition, key)) is not None
        }
        self.identifiers = {name: compile_template(each) for name, each in definition.identifiers.items()}
        self.labels = {name: compile_template(each) for name, each in definition.labels.items()}
        self.is_indexed = bool(self.identifiers or self.labels)
        # A shared row is here once, however many states have it.
        rows = {exit.path: exit.row for exits in self.exits.values() for exit in exits}
        self.variables: set[str] = {*(parent.variables if parent else definition.vars)}
        self.variables.update(name for row in rows.values() for name in (*row.set, *row.append))
        deadline = definition.deadline
        self.deadline = Alarm(compile_template(deadline.delay), is_delay=True) if deadline else None
        self._event_fields: dict[str, FieldTable] = (
            parent._event_fields
            if parent
            else {event: FieldTable(each) for event, each in definition.events.items()}
        )
        self._ahead: dict[str, Ahead] = {}
        self._needs: dict[tuple[str, str, bool], Need] = {}
        self._branches: dict[str, Table] = {}
        self._changes = {
            path: {verb: compile_template(each) for verb in ("set", "append") if (each := getattr(row, verb))}
            for path, row in rows.items()
        }
        self._automata: dict[str, Automaton[Transition]] = {}

    def _shield_ends(self) -> None:
        """A failed `require` keeps an instance in its end state, where a cancel could come too late to undo."""
        past_undoing = {name for name, node in self.nodes.items() if node.settles}
        for name, node in self.nodes.items():
            past_undoing.update(() if node.is_cancellable else (each.row.to or name for each in self.exits[name]))
        for name in past_undoing:
            self.nodes[name].is_cancellable &= self.nodes[name].end != "completed"

    def choose(self, state: str, kind: Kind, key: str, scope: Scope) -> Transition | None:
        """The first row of `state` for this trigger whose guard holds."""
        taken = (self._automata.get(state) or self._compile(state)).take(state, f"{kind}/{key}", scope)
        return taken[1] if taken else None

    def _compile(self, state: str) -> Automaton[Transition]:
        """On first use, since all the states together may have a hundred thousand rows."""
        exits = self.exits[state]
        targets = {exit.row.to for exit in exits if exit.row.to in self.nodes}
        automaton, kinds = Automaton[Transition]({state, *targets}), Counter(exit.kind for exit in exits)
        for position, exit in enumerate(exits):
            row, place = exit.row, position if kinds[exit.kind] > 1 else None
            refusal = None if row.refuse is None else compile_template(row.refuse)
            transition = Transition(row.to, self._changes[exit.path], place, refusal)
            guard = None if row.when is None else parse(row.when)
            automaton.add(state, f"{exit.kind}/{exit.key}", row.to, transition, guard)
        self._automata[state] = automaton
        return automaton

    def policy(self, work: Work) -> Policy:
        node = self.nodes[work.state]
        policy = node.run if work.kind == "run" else node.undo if work.kind == "undo" else node.lookup
        assert policy is not None
        return policy

    def need(self, work: Work, *, asks: bool = False) -> Need:
        """`asks` is for the lookup alone, where it and its step are separate calls."""
        key = work.state, work.kind, asks
        if key not in self._needs:
            node = self.nodes[work.state]
            policy = node.lookup if asks and node.lookup else self.policy(work)
            lookup = None if policy.is_split else policy.lookup and qualified(self.process, policy.lookup)
            step = qualified(self.process, policy.step)
            self._needs[key] = Need(step, lookup, node.arguments, policy is node.run, policy.is_external)
        return self._needs[key]

    @cached_property
    def results_read(self) -> dict[str, set[str]]:
        return results_read(self.definition)

    @cached_property
    def matches(self) -> dict[str, addressing.Matches]:
        return addressing.matches_by_event(self.definition)

    def event_fields(self, event: str) -> FieldTable:
        return self._event_fields.get(event, _ANY_OBJECT)

    def branch(self, state: str, name: str) -> "Table":
        key = f"{state}/{name}"
        if key not in self._branches:
            definition = branches.as_definition(self.definition, state, name)
            self._branches[key] = Table(definition, self.revision, self.limits, self, key)
        return self._branches[key]

    def at(self, path: str) -> "Table":
        table, names = self, path.split("/")
        for state, name in zip(names[::2], names[1::2], strict=True):
            table = table.branch(state, name)
        return table

    def ahead(self, state: str) -> Ahead:
        if state not in self._ahead:
            events, processes = set[str](), set[str]()
            for name in reachable(self.exits, [state]):
                events.update(self.nodes[name].events)
                fan_out = self.nodes[name].fan_out
                if fan_out and fan_out.process and not fan_out.is_detached:
                    processes.add(fan_out.process)
                for branch in (self.branch(name, each) for each in (fan_out.guards if fan_out else ())):
                    within = branch.ahead(branch.definition.initial)
                    events.update(within.events)
                    processes.update(within.processes)
            self._ahead[state] = Ahead(sorted(events), sorted(processes))
        return self._ahead[state]


_ANY_OBJECT = FieldTable(None)


def qualified(process: str, step: str) -> str:
    """Two processes may each have a step of one name."""
    return f"{process}/{step}"
