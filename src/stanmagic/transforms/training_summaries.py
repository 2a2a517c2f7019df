"""Rewrites a program so that its summaries of the data, such as mean(x), are the fitted rows'.

The data block is doubled, and so is each statement of transformed data, which keeps the fitted
rows' variables in step with the new ones.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, product

from stanmagic.analysis.rows import Rows
from stanmagic.analysis.symbols import Graph, graph_of
from stanmagic.lang import Program, Statement, read_program


@dataclass(frozen=True)
class Pinned:
    code: str
    prefix: str  # Before the name of each of the fitted rows' variables.


def pinned(program: Program, follow: Callable[[Graph], Sequence[Rows]]) -> Pinned:
    # In this text each token is a line, so a token's number is its place in the list.
    tokens = program.plain.text.splitlines()
    graph = graph_of(read_program(program.plain.text))
    followed = follow(graph)
    prefix = "fitted_"
    while any(token.startswith(prefix) for token in tokens):
        prefix += "x"
    doubled = graph.declared("data", "transformed data")

    def fitted(start: int, stop: int) -> list[str]:
        return [
            prefix * (tokens[at] in doubled and tokens[at + 1] != "(") + tokens[at]
            for at in range(start, stop)
        ]

    added: dict[int, list[str]] = {}
    for block in graph.program.blocks:
        if block.value in ("data", "transformed data"):
            start = block.span.start + 2
            ends = zip(_ends(block, tokens), block.body, strict=True)
            for stop, same in groupby(ends, lambda pair: pair[0]):
                marked = product(followed, [each.span.stop for _, each in same])
                summaries = set().union(*(rows.pinned_after.get(at, ()) for rows, at in marked))
                copies = [f"{name} = {prefix}{name};" for name in sorted(summaries)]
                added[stop], start = [*fitted(start, stop), *copies], stop
    renamed = set().union(*(rows.pinned_names for rows in followed))
    words = []
    for at, token in enumerate(tokens):
        words += [*added.get(at, ()), prefix * (at in renamed) + token]
    return Pinned("\n".join(words), prefix)


def _ends(block: Statement, tokens: list[str]) -> list[int]:
    """Where each statement ends, with its body. `real a, b;` is two, which end together."""
    first = block.span.start + 1
    depths = accumulate((token == "{") - (token == "}") for token in tokens[first:])
    closing = first + list(depths).index(0)
    starts = {each.span.start for each in block.body if tokens[each.span.start - 1] in (";", "}")}
    return [min([at for at in starts if at > each.span.start] + [closing]) for each in block.body]
