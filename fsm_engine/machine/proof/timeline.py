"""A verdict in words, and the run that breaks a claim as a timeline."""

from datetime import timedelta
from math import ceil, inf

from fsm_engine.definition.diagram import trigger_of
from fsm_engine.definition.places import places
from fsm_engine.durations import show_duration
from fsm_engine.machine.proof.names import Name
from fsm_engine.machine.proof.positions import Error, Move, deadline_of, timers_of
from fsm_engine.machine.proof.prover import Verdict
from fsm_engine.machine.table import Table
from fsm_engine.support.text import listing
from fsm_engine.values import Value, encode

_MOST_LINES = 300
_LONGEST_SHOWN = timedelta(days=1_000_000)


def in_words(verdict: Verdict) -> str:
    """Of one that does not hold."""
    if verdict.outcome == "not proved":
        values = f", tracking {listing(values_used(verdict))}" if values_used(verdict) else ""
        return f"not proved: {verdict.obstacle}{values}"
    return f"broken: {verdict.claim.breach}"


def numbered(run: list[Move]) -> list[str]:
    lines = [f"{number:>3}. {line}" for number, (line, _) in enumerate(timeline(run), 1)] if run else []
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES // 2 : -_MOST_LINES // 2] = [f"     ... {len(lines) - _MOST_LINES:,} more moves"]
    return lines


def values_used(verdict: Verdict) -> list[str]:
    return sorted(_named(name) for name in verdict.tracked if name[0] != "size")


def timeline(run: list[Move]) -> list[tuple[str, list[Move]]]:
    """Each line with its moves. One that is not told adds its target and its notes to a neighbour's line."""
    groups, carried = list[list[Move]](), list[Move]()
    for move in run:
        if move.is_told:
            groups.append([*carried, move])
            carried = []
        elif move.kind == "next" and groups:
            groups[-1].append(move)
        else:
            carried.append(move)
    groups[-1] += carried
    labels = _Labels(run[0].table.root)
    return [(_line(group, labels), group) for group in groups]


class _Labels:
    def __init__(self, root: Table) -> None:
        self._root = root
        self._of_root = {each.place: each.label for each in places(root.definition)}

    def __call__(self, table: Table, state: str) -> str:
        if table.process != self._root.process:
            return f"{table.process}: {'/'.join(filter(None, (table.path, state)))}"
        return self._of_root.get((table.path, state)) or self._of_root.get(
            (table.path, table.definition.initial), state
        )


def _line(moves: list[Move], label: _Labels) -> str:
    main = next(move for move in moves if move.is_told)
    text = _what_happens(main, label(main.table, main.state))
    for move in moves:
        # A branch that is just work has an end that nobody wrote.
        if move.to and not (
            move.kind == "next"
            and label(move.table, move.to) == label(move.table, move.state)
            and move.to != move.state
        ):
            text += f" -> {label(move.table, move.to)}" + " (settle)" * move.table.nodes[move.to].settles
    given = [f"{_named(name)} is {_shown(value)}" for move in moves for name, value in move.given]
    assumed = list(dict.fromkeys(each for move in moves for each in move.assumed))
    notes = [f"{word} {' and '.join(each)}" for word, each in (("when", given), ("assuming", assumed)) if each]
    return ", ".join([text, *notes])


def _what_happens(move: Move, state: str) -> str:
    node, waited = move.table.nodes[move.state], duration(move.waited)
    work = (
        node.run.step if node.run else repr(node.fan_out.process) if node.fan_out and node.fan_out.process else ""
    )
    trigger = trigger_of(move.table.definition, move.exit) if move.exit else ""
    error = _error(move.error) if move.error else ""
    is_waited_out = move.kind == "after" and move.waited != inf
    texts = {
        "start": f"starts in {state}",
        "under way": f"goes on from {state}",
        "branch": f"a branch starts in {state}",
        "succeed": f"{state}: {work} succeeds",
        "fail": f"{state}: {work or 'a branch'} fails with {error}",
        "doubt": f"{state}: {work} fails with {error}, though a lost attempt later succeeds",
        "join": f"{state}: its join is met",
        "miss": f"{state}: its join fails with {error}",
        "next": f"{state}: its work is done" if node.has_work else f"{state}: next",
        "on": f"{state}: the event {move.key}" + " is not taken" * (move.exit is None),
        "after": f"{state}: {trigger}" if move.to else f"{state}: {trigger}, it stays",
        "deadline": f"{state}: the deadline passes",
        "cancel": f"{state}: it is cancelled",
        "call": f"{state}: waits for {work}",
        "rounds": f"{state}: its branches run {move.key} at a time, for {waited} in all",
        "again": f"the last {_moves(move.key)} can repeat {'until it has waited ' * (move.waited != inf)}{waited}",
        "wait": f"{state}: {_waits_without_end(move) if move.waited == inf else f'has waited {waited}'}",
    }
    return texts[move.kind] + (
        f", having waited up to {waited}" if move.to and move.waited and not is_waited_out else ""
    )


def _waits_without_end(move: Move) -> str:
    if inf in (deadline_of(move.table), *(each.delay for each in timers_of(move.table, move.state))):
        return "may wait any time, since a computed `delay` or an `at` has no bound"
    return "waits for ever"


def _moves(count: str) -> str:
    return "move" if count == "1" else f"{count} moves"


def duration(micros: float) -> str:
    if micros == inf:
        return "for ever"
    seconds = min(micros / 1e6, _LONGEST_SHOWN.total_seconds())
    # What a real instance has waited is no round number.
    return show_duration(timedelta(seconds=ceil(seconds) if seconds > 60 else seconds))


def _error(error: Error) -> str:
    name = error.name or "an error"
    return f"OutcomeUnknown (after {name})" if error.is_unknown else name


def _named(name: Name) -> str:
    return f"`{name[1]}`" if name[0] == "whether" else ".".join(map(str, name))


def _shown(value: Value) -> str:
    return f"{encode(value):.100}"
