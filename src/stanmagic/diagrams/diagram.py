"""A model's diagram, as users hold it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path

from stanmagic.analysis import graph_of
from stanmagic.colours import INK
from stanmagic.diagrams.drawing import Drawing
from stanmagic.diagrams.model_graph import ModelGraph, model_graph
from stanmagic.diagrams.painting import paint
from stanmagic.diagrams.plates import plates_of
from stanmagic.docstrings import with_parameters
from stanmagic.equations.shown_model import ShownModel
from stanmagic.errors import StanError
from stanmagic.lang.scopes import as_typed
from stanmagic.presentation import Displayed, presenter

MOST_NODES, MOST_ARROWS = 150, 400


@dataclass(frozen=True, eq=False, repr=False)
class Diagram(Displayed):
    """A model as a graph. A notebook shows it, and `.save` writes it as a picture.

    Attributes
    ----------
    nodes : dict
        Each node's name, with its kind: "parameter", "observed", "data", "computed", "generated"
        or "term".
    edges : list
        Each arrow, as the names of its parent and its child.
    """

    model: ShownModel

    @cached_property
    def graph(self) -> ModelGraph:
        whole, symbols = model_graph(graph_of(self.model.program)), self.model.symbols
        # A column's mean is a constant, like the numbers in a prior.
        nodes = {
            n: node for n, node in whole.nodes.items() if not (n in symbols and symbols[n].is_mean)
        }
        return ModelGraph(nodes, [edge for edge in whole.edges if edge[0] in nodes])

    @cached_property
    def names(self) -> Mapping[str, str]:
        """The name that users know each node by."""
        names = {name: name for name in self.graph.nodes}
        for name in names.keys() & self.model.symbols.keys():
            symbol = self.model.symbols[name]
            copy = f" ({symbol.copy})" if symbol.copy > 1 else ""
            names[name] = symbol.stem if symbol.is_column else as_typed(name) + copy
        return names

    @property
    def nodes(self) -> dict[str, str]:
        return {self.names[name]: node.kind for name, node in self.graph.nodes.items()}

    @property
    def edges(self) -> list[tuple[str, str]]:
        return [(self.names[parent], self.names[child]) for parent, child in self.graph.edges]

    @cached_property
    def drawing(self) -> Drawing:
        nodes, arrows = len(self.graph.nodes), len(self.graph.edges)
        if not nodes:
            raise StanError("This program has no parameter, density or result to draw.")
        if nodes > MOST_NODES or arrows > MOST_ARROWS:
            raise StanError(
                f"A diagram is drawn for up to {MOST_NODES} nodes and {MOST_ARROWS} arrows, and "
                f"this has {nodes:,} and {arrows:,}. Its .edges lists the arrows."
            )
        plates = plates_of(graph_of(self.model.program), self.graph, self.model.data)
        return paint(self.graph, self.model.symbols, plates)

    @property
    def svg(self) -> str:
        """The picture as SVG text, in a grey that reads on a light page and on a dark one."""
        return str(self.drawing.svg(INK))

    @with_parameters(path="Its ending chooses the kind of picture: .svg, .png or .pdf.")
    def save(self, path: str | PathLike[str]) -> Path:
        """Write the diagram to a file.

        Returns
        -------
        Path
            The file that was written.

        Examples
        --------
        >>> model.diagram().save("model.png")
        """
        return presenter().save(self, path)

    def __repr__(self) -> str:
        parents: dict[str, list[str]] = {}
        for parent, child in self.edges:
            parents.setdefault(child, []).append(parent)
        lines = [f"{child} <- {', '.join(own)}" for child, own in parents.items()]
        return "\n".join(lines) or "A diagram with no arrows."
