"""What a program means: its variables, what flows where, and what is given a distribution."""

from stanmagic.analysis.graph import Graph, graph_of

__all__ = ["Graph", "graph_of"]
