"""Rewrites a program so that its summaries of the data, such as mean(x), are the training rows'.

The data block is doubled, and so is each statement of transformed data, which keeps the training
rows' variables in step with the new ones.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from stanmagic.analysis.graph import Graph, graph_of
from stanmagic.analysis.rows import RowAnalysis
from stanmagic.lang import Program
from stanmagic.lang.build_text import build_text
from stanmagic.lang.edits import Edits, with_variables_renamed


@dataclass(frozen=True)
class TrainingProgram:
    """A program that takes the training data as well as new rows."""

    code: str
    prefix: str  # Before the name of each of the training rows' variables.


def with_training_summaries(
    program: Program, follow: Callable[[Graph], Sequence[RowAnalysis]]
) -> TrainingProgram:
    """Return the program with every summary that `follow` finds taken from the training rows."""
    graph, edits = graph_of(program), Edits(program.tokens)
    analyses = follow(graph)
    prefix = "fitted_"
    while any(token.text.startswith(prefix) for token in program.tokens):
        prefix += "x"
    for position in {at for analysis in analyses for at in analysis.training_tokens}:
        edits.replace(position, prefix + program.tokens[position].text)
    twins = {name: prefix + name for name in graph.declared("data", "transformed data")}
    for block in (b for b in program.blocks if b.name in ("data", "transformed data")):
        starts = sorted({statement.span.start for statement in block.body})  # `real a, b;` is one.
        for start, stop in zip(starts, [*starts[1:], block.inside.stop], strict=False):
            summaries = {
                name
                for analysis in analyses
                for statement in block.body
                if statement.span.start == start
                for name in analysis.summaries_after.get(statement.span.stop, ())
            }
            copies = "".join(f"{name} = {twins[name]};" for name in sorted(summaries))
            twin = with_variables_renamed(program.tokens[start:stop], twins)
            edits.prepend(stop, [*twin, *edits.new_tokens(copies, start)])
    return TrainingProgram(build_text(edits.result()).text, prefix)
