"""Groups the variables that have the same sizes into plates, and words their captions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from stanmagic.analysis import flow
from stanmagic.analysis.graph import Graph
from stanmagic.diagrams.model_graph import ModelGraph
from stanmagic.lang import Expression
from stanmagic.lang.expressions import Name, literal_value, names_in
from stanmagic.lang.statements import PLAIN_TYPES

if TYPE_CHECKING:  # It brings pandas, for which a model's cell should not wait.
    from stanmagic.data import BoundData

_LABELS_NAMED = 3


@dataclass(frozen=True)
class Plate:
    members: Sequence[str]
    size: str  # Such as "J = 8".
    labels: str = ""  # The first few, such as "north, south, …".


def plates_of(graph: Graph, shown: ModelGraph, data: BoundData | None) -> list[Plate]:
    members = defaultdict(list)
    for name in shown.nodes:
        if (symbol := graph.symbols.get(name)) and (kind := symbol.type):
            # A simplex or a correlation matrix is one thing, and not several alike.
            sizes = kind.shape if kind.base in PLAIN_TYPES else kind.array_sizes
            members[tuple(size for size in sizes if literal_value(size) != 1)].append(name)
    return [
        Plate(some, _size(sizes, data), _labels(sizes, data))
        for sizes, names in members.items()
        if sizes
        for some in ([names] if names_in(sizes) else _linked(names, shown))
    ]


def _linked(names: list[str], shown: ModelGraph) -> list[list[str]]:
    """Split variables whose size is a plain number, as two sizes of 2 may be unrelated."""
    links = [{*edge} for edge in shown.edges if {*edge} <= {*names}]
    sets = (
        flow.closure([name], lambda new: (n for link in links if link & new for n in link))
        for name in names
    )
    return [[n for n in names if n in each] for each in dict.fromkeys(map(frozenset, sets))]


def _size(sizes: Sequence[Expression], data: BoundData | None) -> str:
    is_simple = len(sizes) == 1
    written = " × ".join(
        f"({size.text})" if size.parts and not is_simple else size.text for size in sizes
    )
    values = data.values if data else {}
    counts = [values.get(s.value) if isinstance(s, Name) else literal_value(s) for s in sizes]
    if not names_in(sizes) or any(count is None for count in counts):
        return written
    return f"{written} = {' × '.join(f'{int(count or 0):,}' for count in counts)}"


def _labels(sizes: Sequence[Expression], data: BoundData | None) -> str:
    """Return the first few labels of the first axis that has any."""
    for size in sizes:
        if data and isinstance(size, Name) and size.value in data.labels:
            labels = data.labels[size.value]
            first = [str(label) for label in labels[: _LABELS_NAMED + 1]]
            listed = first if len(labels) == len(first) else [*first[:_LABELS_NAMED], "…"]
            return (f"{size.value}: " if len(sizes) > 1 else "") + ", ".join(listed)
    return ""
