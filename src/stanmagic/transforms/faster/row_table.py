"""Writes the transformed data that list a density's rows, with all that is data in each."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from stanmagic.lang import expressions as ex
from stanmagic.lang.expressions import Expression, Name, Verbatim
from stanmagic.lang.printing import to_operand, to_stan
from stanmagic.lang.type_inference import INT
from stanmagic.transforms.faster.row_algebra import (
    Counting,
    LinearTerm,
    NotRewritable,
    RowAlgebra,
    has_summation,
)
from stanmagic.transforms.faster.row_densities import Nest, RowDensity
from stanmagic.transforms.stan_writer import StanWriter


class RowTable:
    """The code that replaces one density: `prepared` in transformed data, and `model`.

    Ask for columns and matrices, and then call `finish`.
    """

    def __init__(self, algebra: RowAlgebra, density: RowDensity, switch: str) -> None:
        self.algebra, self.density, self._switch = algebra, density, switch
        self.prepared, self.model = StanWriter(algebra.graph), StanWriter(algebra.graph)
        self.prepared.location = self.model.location = density.statement.location
        self.count, self.row = algebra.new_name("rows"), algebra.new_name("row")
        self.column = algebra.new_name("column")
        self._columns: dict[Expression, str] = {}
        self._constants: dict[Expression, str] = {}
        self._fills: list[tuple[Nest, str]] = []
        self._later: list[str] = []
        self.prepared.declare(f"int {self.count} = 0;")
        with self.prepared.block(f"if ({switch})"), self.nested(self.prepared, density.nest):
            self.prepared.add(f"{self.count} += 1;")

    @contextmanager
    def nested(self, out: StanWriter, nest: Nest) -> Iterator[None]:
        """Put these loops and conditions around what is added meanwhile."""
        with ExitStack() as stack:
            for step in nest:
                if not isinstance(step, Counting):
                    stack.enter_context(out.block(f"if ({to_stan(step)})"))
                    continue
                last = self.algebra.new_name("last")  # Or Stan would compute it in every round.
                stack.enter_context(out.block())
                out.declare(f"int {last} = {to_stan(step.high)};")
                header = f"for ({step.counter.value} in {to_operand(step.low)}:{last})"
                stack.enter_context(out.block(header))
            yield

    def varies(self, node: Expression | None) -> bool:
        """Return whether it may differ from row to row."""
        return node is not None and not node.names().isdisjoint(self.density.rows)

    def shared(self, terms: Sequence[LinearTerm]) -> list[LinearTerm]:
        """Return the terms that have the same coefficient in every row."""
        return [term for term in terms if term.coefficient and not self.varies(term.coefficient)]

    def can_stay(self) -> bool:
        """Return whether the statement as written needs no other that might be removed."""
        symbols = (self.algebra.graph.symbols[name] for name in self.density.written.names())
        return not self.density.loop and not any(symbol.is_local for symbol in symbols)

    def values(self, node: Expression) -> str:
        """Return the name of an array or a vector with each row's value of some data."""
        if node not in self._columns:
            name = self._columns[node] = self.algebra.new_name("values")
            is_integer = self.algebra.type_of(node) == INT
            kind = f"array[{self.count}] int" if is_integer else f"vector[{self.count}]"
            self.prepared.declare(f"{kind} {name};")
            self._fills.append(((), f"{name}[{self.row}] = {self._datum(node)};"))
        return self._columns[node]

    def width(self, terms: Sequence[LinearTerm]) -> str:
        """Return the name of the number of columns that these terms have."""
        counts = [
            " * ".join(
                f"max(0, {to_operand(loop.high)} - {to_operand(loop.low)} + 1)"
                for loop in term.loops
            )
            for term in terms
            if term.loops
        ]
        total = " + ".join([str(len(terms) - len(counts)), *counts])
        name = self.algebra.new_name("width")
        self.prepared.declare(f"int {name} = {self._switch} ? {total} : 0;")
        return name

    def matrix(
        self, terms: Sequence[LinearTerm], width: str, last: Sequence[LinearTerm] = ()
    ) -> str:
        """Return the name of the matrix of predictors. Any in `last` add up to one more column."""
        name, column = self.algebra.new_name("design"), self.column
        cell = f"{name}[{self.row}, {column}]"
        self.prepared.declare(f"matrix[{self.count}, {width}] {name};")
        self._fills.append(((), f"{column} = 1;"))
        for term in terms:
            self._fills.append(
                (term.loops, f"{cell} = {self._datum(term.predictor)}; {column} += 1;")
            )
        for at, term in enumerate(last):
            self._fills.append(
                (term.loops, f"{cell} {'+=' if at else '='} {self._datum(term.predictor)};")
            )
        return name

    def coefficients(self, terms: Sequence[LinearTerm], width: str) -> str:
        """Return the name of a vector of coefficients that are the same for all rows."""
        name, out, column = self.algebra.new_name("coefficients"), self.model, self.column
        out.declare(f"vector[{width}] {name};")
        with out.block():
            out.declare(f"int {column} = 1;")
            for term in terms:
                assert term.coefficient is not None
                with self.nested(out, term.loops):
                    out.add(f"{name}[{column}] = {to_stan(term.coefficient)}; {column} += 1;")
        return name

    def at_row(self, root: Expression, row: str) -> Expression:
        """Return an expression for the model block to compute at a row, with its data looked up.

        What is the same for all rows is computed now, so call this before opening the loop.
        """
        if has_summation(root):
            raise NotRewritable
        if self.algebra.is_row_datum(root, self.density.rows):
            return Verbatim(f"{self.values(root)}[{row}]")
        if self._is_worth_naming(root):
            name = self.algebra.new_name("shared")
            self.model.declare(f"{self.algebra.type_of(root).base} {name} = {to_stan(root)};")
            return Name(name)
        if self.algebra.is_data(root) and not self.varies(root):
            return root
        return root.with_parts([self.at_row(part, row) for part in root.parts])

    def _is_worth_naming(self, node: Expression) -> bool:
        """Return whether it is a number that takes work, and is the same in every round."""
        is_work = isinstance(node, ex.Call | ex.Operation) and bool(node.names())
        is_same = node.names().isdisjoint(self.algebra.counters)
        return is_work and is_same and self.algebra.is_scalar(node)

    def _datum(self, root: Expression) -> str:
        """Return the text of a row's datum, with names for such parts as mean(x)."""

        def named(node: Expression) -> Expression:
            if self._is_worth_naming(node):
                return Name(self._constants.setdefault(node, self.algebra.new_name("constant")))
            if isinstance(node, ex.Conditional) or node.value in ("&&", "||"):
                return node  # A part that is not reached may be an error.
            return node.with_parts([named(part) for part in node.parts])

        return to_stan(named(root))

    def after_table(self, *lines: str) -> None:
        """Add lines of transformed data that use the columns and matrices."""
        self._later += lines

    def finish(self) -> None:
        """Write the loop that fills in everything that was asked for, and what follows it."""
        out = self.prepared
        with out.block(f"if ({self.count})"):
            out.declare(f"int {self.row} = 0;", f"int {self.column};")
            for node, name in self._constants.items():
                out.declare(f"{self.algebra.type_of(node).base} {name} = {to_stan(node)};")
            with self.nested(out, self.density.nest):
                out.add(f"{self.row} += 1;")
                for loops, line in self._fills:
                    with self.nested(out, loops):
                        out.add(line)
        out.add(*self._later)

    def call(self, family: str, arguments: Sequence[str]) -> str:
        """Return a call of a density, which drops constants if the user's statement does."""
        kind = "lup" if self.density.drops_constants else "lp"
        name = f"{family}_{kind}{self.density.written.value[-2:]}"
        return f"{name}({arguments[0]} | {', '.join(arguments[1:])})"
