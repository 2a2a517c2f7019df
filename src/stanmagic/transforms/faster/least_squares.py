"""Replaces the rows of a normal regression by a few that have the same sum of squares.

If [X y] = QR, then |y - Xb| is |R[:, y] - R[:, X] b| for every b, and R has only as many rows as
columns. Predictors whose coefficients vary by group are factored within each group, and what they
leave is factored over all rows. X'X is never formed, so no precision is lost to its condition.
"""

from collections.abc import Sequence
from dataclasses import replace

from stanmagic.lang.expressions import ONE, ZERO, Expression, Prefix, call
from stanmagic.lang.printing import to_stan
from stanmagic.transforms.faster.row_algebra import LinearTerm, has_summation
from stanmagic.transforms.faster.row_table import RowTable
from stanmagic.transforms.stan_writer import StanWriter

# Every process factors the rows again, in a time that grows with the square of the columns.
_MOST_COLUMNS = 300
_COST_OF_A_ROW = 2  # Of the factor, in rows of a vectorised statement.

# Modified Gram-Schmidt, whose R is as accurate as Householder's, whatever the rank. Stan's
# qr_thin_R knows nothing of groups. With a `count` of N, the rows are left as they are.
_FACTOR = """matrix {name}(data matrix columns, array[] int group, int groups, int own, int count) {
  int N = rows(columns), K = cols(columns);
  array[K] vector[N] A;
  matrix[count, K] R;
  for (k in 1:K) for (m in 1:count) R[m, k] = count == N ? columns[m, k] : 0;
  if (count == N) return R;
  for (k in 1:K) for (n in 1:N) A[k, n] = columns[n, k];
  for (j in 1:K) STEP
  return R;
}"""

# Takes column j out of the later ones: in each group apart, if it is among the first `own`.
_STEP = """{
  int parts = j <= own ? groups : 1;
  vector[parts] squares, dots;
  for (k in j:K) {
    for (g in 1:parts) dots[g] = 0;
    for (n in 1:N) dots[j <= own ? group[n] : 1] += A[j, n] * A[k, n];
    for (g in 1:parts) {
      if (k == j) squares[g] = dots[g] > 1e-290 ? dots[g] : positive_infinity();
      R[((j <= own ? g : groups) - 1) * own + j, k] = dots[g] / sqrt(squares[g]);
      dots[g] /= squares[g];
    }
    if (k > j) for (n in 1:N) A[k, n] -= dots[j <= own ? group[n] : 1] * A[j, n];
  }
}"""

# The same over all rows. For many columns it is ten times as fast, but it is slower to compile.
_VECTOR_STEP = """{
  real squares = dot_product(A[j], A[j]);
  if (squares > 1e-290) for (k in j:K) {
    real dot = dot_product(A[j], A[k]);
    R[(groups - 1) * own + j, k] = dot / sqrt(squares);
    if (k > j) A[k] = A[k] - dot / squares * A[j];
  }
}"""

# Numbers from 1 the pairs of group and index that occur, by going through each group's rows.
_SPLIT = """array[] int {name}(array[] int group, array[] int index) {
  int N = size(group), count = 0, levels = 0;
  for (n in 1:N) if (index[n] > levels) levels = index[n];
  array[N] int first = rep_array(0, N), next, pair;
  array[levels] int owner = rep_array(0, levels), number;
  for (n in 1:N) {
    next[n] = first[group[n]];
    first[group[n]] = n;
  }
  for (g in 1:N) {
    int n = first[g];
    while (n > 0) {
      if (owner[index[n]] != g) {
        count += 1;
        owner[index[n]] = g;
        number[index[n]] = count;
      }
      pair[n] = number[index[n]];
      n = next[n];
    }
  }
  return pair;
}""".splitlines()


def write_least_squares(
    table: RowTable,
    terms: Sequence[LinearTerm],
    indexes: Sequence[Expression],
    functions: StanWriter,
) -> None:
    """Write a normal or lognormal density, whose mean has these terms and these group indexes."""
    (outcome, _, scale), out = table.density.arguments, table.model
    is_logged = table.density.family == "lognormal"
    outcome = call("log", outcome) if is_logged else outcome
    factor = _TriangularFactor(table, terms, outcome, indexes, functions)
    # Only the data can say whether the groups are large enough for there to be a gain.
    may_stay = bool(indexes) and table.can_stay()
    with out.block(f"if ({_COST_OF_A_ROW} * {factor.count} < {table.count})" if may_stay else None):
        # The rows have the same density as if each had the root mean square for its residual.
        typical = f"sqrt({factor.sum_of_squares()} / max({table.count}, 1))"
        out.add(
            f"target += {table.count} * {table.call('normal', ['0.0', typical, to_stan(scale)])};"
        )
        if is_logged and not table.density.drops_constants:
            jacobian = table.algebra.new_name("jacobian")
            table.after_table(f"real {jacobian} = -sum({table.values(outcome)});")
            out.add(f"target += {jacobian};")
    if may_stay:
        out.add(f"else target += {to_stan(table.density.written)};")


class _TriangularFactor:
    """The triangular factor in transformed data, and its sum of squares in the model block."""

    def __init__(
        self,
        table: RowTable,
        terms: Sequence[LinearTerm],
        outcome: Expression,
        indexes: Sequence[Expression],
        functions: StanWriter,
    ) -> None:
        self._table, self._functions = table, functions
        self._own = [term for term in terms if table.varies(term.coefficient)]
        self._shared = table.shared(terms)
        offsets = [
            replace(term, predictor=Prefix("-", (term.predictor,)))
            for term in terms
            if not term.coefficient
        ]
        # Code for matrices takes a second to compile, so it is used only where the user has some.
        has_product = any(term.loops for term in self._shared)
        self._is_wide = has_product and not has_summation(table.density.arguments[1])
        self._n_own, self._n_shared = table.width(self._own), table.width(self._shared)
        self._width = f"{self._n_own} + {self._n_shared} + 1"
        response = [LinearTerm(outcome, None), *offsets]
        self._columns = table.matrix([*self._own, *self._shared], self._width, response)
        self._keys = [table.values(index) for index in indexes]
        self.count, self._factor, self._source, self._m, self._k = map(
            table.algebra.new_name, ("count", "factor", "source", "m", "k")
        )
        self._write_factor()

    def sum_of_squares(self) -> str:
        """Write the model block's part, and return the name of its result."""
        table, out, m, k = self._table, self._table.model, self._m, self._k
        squares, residual, residuals = map(table.algebra.new_name, ("squares", "error", "errors"))
        cell, row = f"{self._factor}[{m}, {k}]", f"{self._source}[{m}]"
        by_group = [(t.loops, table.at_row(t.coefficient or ONE, row)) for t in self._own]
        absent = [replace(term, coefficient=ZERO) for term in self._own]
        minus_one = LinearTerm(ONE, Prefix("-", (ONE,)))
        weights = table.coefficients([*absent, *self._shared, minus_one], self._width)
        if self._is_wide:
            out.declare(f"vector[{self.count}] {residuals} = {self._factor} * {weights};")
        out.declare(f"real {squares} = 0;")
        with out.block(f"for ({m} in 1:{self.count})"):
            out.declare(
                f"real {residual} = {f'{residuals}[{m}]' if self._is_wide else 0};", f"int {k} = 1;"
            )
            for loops, coefficient in by_group:
                with table.nested(out, loops):
                    out.add(f"{residual} = fma({cell}, {to_stan(coefficient)}, {residual});")
                    out.add(f"{k} += 1;")
            if not self._is_wide:
                with out.block(f"while ({k} <= {self._width})"):
                    # The first row skips no coefficient, so that one that is NaN is rejected.
                    out.add(f"if ({m} == 1 || {cell} != 0)")
                    out.add(f"{residual} = fma({cell}, {weights}[{k}], {residual});", f"{k} += 1;")
            out.add(f"{squares} = fma({residual}, {residual}, {squares});")
        return squares

    def _write_factor(self) -> None:
        table, count, own, m, k = self._table, self.count, self._n_own, self._m, self._k
        group, groups = map(table.algebra.new_name, ("group", "groups"))
        rows, add = table.count, table.after_table
        add(f"array[{rows}] int {group} = rep_array(1, {rows});")
        for key in self._keys:
            add(f"{group} = {self._functions.function('stanmagic_split', _SPLIT)}({group}, {key});")
        add(f"int {groups} = 1;")
        if self._keys:
            add(f"for ({m} in 1:{rows}) {groups} = max({groups}, {group}[{m}]);")
        name, step = "stanmagic_factor", _STEP
        if self._is_wide and self._own:
            name, step = f"{name}_both_ways", f"if (j <= own) {_STEP} else {_VECTOR_STEP}"
        elif self._is_wide:
            name, step = f"{name}_by_vectors", _VECTOR_STEP
        definition = _FACTOR.replace("STEP", step).splitlines()
        factor = self._functions.function(name, definition)
        add(
            f"int {count} = {self._width} > {_MOST_COLUMNS} ? {rows} :",
            f"min({rows}, {groups} * {own} + {self._n_shared} + 1);",
            f"matrix[{count}, {self._width}] {self._factor} =",
            f"{factor}({self._columns}, {group}, {groups}, {own}, {count});",
        )
        if self._own:  # For each new row, an old one of the same group.
            add(
                f"array[{count}] int {self._source};",
                f"for ({m} in 1:{count}) {self._source}[{m}] = {m};",
                f"if ({count} < {rows}) for ({m} in 1:{rows}) for ({k} in 1:{own})",
                f"{self._source}[({group}[{m}] - 1) * {own} + {k}] = {m};",
            )
