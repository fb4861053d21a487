"""A state table as boxes and arrows. Graphviz is given only their sizes, so no user's text reaches it."""

import json
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import atan2, degrees
from typing import Any, NamedTuple

import pygraphviz
from rich.cells import cell_len, set_cell_size

from fsm_engine.definition.diagram import trigger_of, work_of
from fsm_engine.definition.exits import Exit, exits_by_state
from fsm_engine.definition.schema import Definition

MOST_STATES, MOST_ARROWS = 200, 400
ANY_STATE = "/any"
"""Where the rows that every state shares begin. No state's name has a slash, so it is none of them."""
START = "/start"

# In pixels, for the stylesheet's monospaced fonts.
_NAME_CHARACTER, _SMALL_CHARACTER, _LINE, _MARGIN = 7.9, 6.7, 13, 16
_WIDEST_TEXT, _WIDEST_FIGURES, _MOST_LINES = 26, 22, 3
_POINTS_AN_INCH = 72
# Graphviz keeps its state in globals.
_ONE_AT_A_TIME = threading.Lock()

Size = tuple[int, int]


class Point(NamedTuple):
    x: float
    y: float


class Route(NamedTuple):
    curve: str
    tip: Point
    angle: float
    label_at: Point


@dataclass(frozen=True)
class Box:
    state: str
    name: str
    caption: str
    work: str
    end: str | None
    centre: Point
    size: Size
    has_figures: bool


@dataclass(frozen=True)
class Arrow:
    source: str
    target: str
    lines: list[str]
    rows: list[str]
    route: Route


@dataclass(frozen=True)
class Drawing:
    size: Size
    boxes: list[Box]
    arrows: list[Arrow]

    def taken(self, moves: set[tuple[str | None, str]]) -> set[tuple[str, str]]:
        """The arrows of those moves."""
        drawn = {(arrow.source, arrow.target) for arrow in self.arrows}
        return {(source if source and (source, to) in drawn else ANY_STATE, to) for source, to in moves}


def draw(definition: Definition, strays: Sequence[str] = (), *, with_figures: bool = False) -> Drawing | None:
    """None if it is too large to be read, or to be laid out quickly.

    `strays` are states of other revisions, each with a slash at its end. With figures, boxes have room for them.
    """
    if len(definition.states) + len(strays) > MOST_STATES or len(rows := _rows_by_arrow(definition)) > MOST_ARROWS:
        return None
    shared = {ANY_STATE: "any state"} if any(source == ANY_STATE for source, _ in rows) else {}
    names = {START: "", **{state: _cut(state) for state in definition.states}, **shared}
    names |= {state: _cut(state[:-1]) for state in strays}
    work = defaultdict(str, {name: ", ".join(work_of(state)) for name, state in definition.states.items()})
    ends = {name: state.end for name, state in definition.states.items()}
    captions = {state: ends.get(state) or _cut(work[state]) for state in names}
    captions |= dict.fromkeys(strays, "of another revision")
    has_figures = {state: with_figures and not (ends.get(state) or state in shared) for state in names}
    sizes = {state: _box_size(name, captions[state], has_figures[state]) for state, name in names.items()}
    labels = {arrow: _label(texts) for arrow, texts in rows.items()}
    number = {state: position for position, state in enumerate(names)}
    size, centres, routes = _laid_out(
        tuple(sizes.values()),
        tuple((number[source], number[target], _label_size(lines)) for (source, target), lines in labels.items()),
    )
    boxes = [
        Box(state, name, captions[state], work[state], ends.get(state), centre, sizes[state], has_figures[state])
        for (state, name), centre in zip(names.items(), centres, strict=True)
    ]
    arrows = [Arrow(*pair, labels[pair], rows[pair], route) for pair, route in zip(rows, routes, strict=True)]
    return Drawing(size, boxes, arrows)


def _rows_by_arrow(definition: Definition) -> dict[tuple[str, str], list[str]]:
    rows: dict[tuple[str, str], dict[str, None]] = defaultdict(dict, {(START, definition.initial): {}})
    for state, exits in exits_by_state(definition).items():
        for exit in exits:
            is_everywhere = exit.path[0] != "states" and not getattr(exit.row, "from_", None)
            source = ANY_STATE if is_everywhere else state
            rows[source, exit.row.to or source][_row_text(definition, exit)] = None
    return {arrow: list(filter(None, texts)) for arrow, texts in rows.items()}


def _row_text(definition: Definition, exit: Exit) -> str:
    trigger = {"next": "", "on": exit.key}.get(exit.kind, trigger_of(definition, exit))
    guard = f" if {' '.join(exit.row.when.split())}" if exit.row.when else ""
    return (trigger + guard + " is refused" * bool(exit.row.refuse)).strip()


def _label(texts: list[str]) -> list[str]:
    if len(texts) > _MOST_LINES:
        texts = [*texts[: _MOST_LINES - 1], f"and {len(texts) - _MOST_LINES + 1} more"]
    return [_cut(text) for text in texts]


def _cut(text: str) -> str:
    return text if cell_len(text) <= _WIDEST_TEXT else set_cell_size(text, _WIDEST_TEXT - 1) + "…"


def _box_size(name: str, caption: str, has_figures: bool) -> Size:
    if not name:
        return 12, 12
    small = max(cell_len(caption), _WIDEST_FIGURES * has_figures)
    width = max(cell_len(name) * _NAME_CHARACTER, small * _SMALL_CHARACTER, 60)
    return round(width) + 26, (46 if caption else 34) + 2 * _LINE * has_figures


def _label_size(lines: list[str]) -> Size:
    return round(max(map(cell_len, lines), default=0) * _SMALL_CHARACTER) + 10, len(lines) * _LINE


@lru_cache(maxsize=64)
def _laid_out(
    boxes: tuple[Size, ...], arrows: tuple[tuple[int, int, Size], ...]
) -> tuple[Size, list[Point], list[Route]]:
    layout = _ask_graphviz(boxes, arrows)
    _, _, width, height = map(float, layout["bb"].split(","))

    def point(text: str) -> Point:
        x, y = map(float, text.split(",")[-2:])
        return Point(round(x + _MARGIN, 1), round(height - y + _MARGIN, 1))

    def route(edge: dict[str, str]) -> Route:
        tip, first, *rest = map(point, edge["pos"].split())
        curve = f"M{first.x},{first.y}C{' '.join(f'{x},{y}' for x, y in rest)}"
        angle = round(degrees(atan2(tip.y - rest[-1].y, tip.x - rest[-1].x)), 1)
        return Route(curve, tip, angle, point(edge["lp"]) if "lp" in edge else tip)

    return (
        (round(width) + 2 * _MARGIN, round(height) + 2 * _MARGIN),
        [point(node["pos"]) for node in sorted(layout["objects"], key=lambda node: int(node["name"]))],
        [route(edge) for edge in sorted(layout["edges"], key=lambda edge: int(edge["id"]))],
    )


def _ask_graphviz(boxes: tuple[Size, ...], arrows: tuple[tuple[int, int, Size], ...]) -> Any:
    def space(size: Size) -> str:
        return '<<TABLE BORDER="0" FIXEDSIZE="TRUE" WIDTH="{}" HEIGHT="{}"><TR><TD></TD></TR></TABLE>>'.format(
            *size
        )

    with _ONE_AT_A_TIME, pygraphviz.AGraph(directed=True, strict=False) as graph:
        # The limits bound the search for a better layout.
        graph.graph_attr.update(nodesep=0.3, ranksep=0.3, nslimit=10, mclimit=2)
        graph.node_attr.update(shape="box", fixedsize=True, label="")
        graph.edge_attr.update(arrowsize=0.7)
        for number, (width, height) in enumerate(boxes):
            graph.add_node(number, label="", width=width / _POINTS_AN_INCH, height=height / _POINTS_AN_INCH)
        for number, (source, target, label) in enumerate(arrows):
            graph.add_edge(source, target, id=number, **({"label": space(label)} if label[1] else {}))
        return json.loads(graph.draw(format="json0", prog="dot"))
