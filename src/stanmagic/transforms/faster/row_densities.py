"""Follows the model block, and reads each density in it as one scalar density for each row.

A local variable is replaced by the expression that it holds, where that is certain. Any other stays
a variable, and a density that reads one while a loop is changing it is passed over.

A program that fails whatever its parameters are, as with an index out of range, may be read as one
that does not. The check before each run finds that out.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import reduce

from stanmagic.analysis import flow
from stanmagic.analysis.densities import distribution_call, is_density, tilde_as_call
from stanmagic.lang import expressions as ex
from stanmagic.lang import statements as st
from stanmagic.lang.distributions import UNNORMALISED_ENDINGS
from stanmagic.lang.expressions import ONE, Call, Expression, Index, Name, binary, indexed
from stanmagic.lang.statements import Statement
from stanmagic.lang.type_inference import INT, REAL
from stanmagic.transforms.faster.row_algebra import Counting, NotRewritable, RowAlgebra, summation

Nest = tuple[Counting | Expression, ...]  # Loops and conditions on data, outermost first.

_MOST_NODES, _DEEPEST = 1000, 100  # So that substitution stays small, and recursion is safe.
# No value of a parameter makes these reject, so an assignment that uses them can be left out.
_NEVER_REJECT = (
    *("abs", "cos", "exp", "fma", "inv", "inv_logit", "log", "pow", "sin", "sqrt", "square"),
    *("dot_product", "rep_array", "rep_row_vector", "rep_vector", "rows_dot_product", "tanh"),
    *("to_array_1d", "to_vector"),
)


@dataclass(frozen=True)
class RowDensity:
    """A statement that adds one built-in density for each row, where `nest` lists the rows."""

    statement: Statement
    loop: Statement | None  # The outermost that it is in.
    nest: Nest
    family: str
    arguments: tuple[Expression, ...]  # For one row, with the outcome first.
    written: Expression  # The call that the statement makes, with `_lupdf` for a `~`.
    is_vectorised: bool  # As it was written.

    @property
    def drops_constants(self) -> bool:
        return self.written.value.endswith(UNNORMALISED_ENDINGS)

    @property
    def rows(self) -> set[str]:
        """The counters that tell its rows apart."""
        return {step.counter.value for step in self.nest if isinstance(step, Counting)}


@dataclass(frozen=True)
class _Held:
    """What a variable holds at the indexes `at`, and with `ends`, for that whole range of them."""

    value: Expression | None  # None if it has not been given one.
    at: tuple[Expression, ...] = ()
    ends: tuple[Expression, Expression] | None = None

    def value_at(self, at: tuple[Expression, ...]) -> Expression | None:
        """Return the value at these indexes, or None if it is not known."""
        if self.value is None or self.ends is None:
            return self.value if at == self.at else None
        return self.value.substitute(lambda node: at[0] if node == self.at[0] else None)

    def value_like(self, other: "_Held") -> Expression | None:
        """Return the value in terms of another's indexes, or None unless they cover the same."""
        return self.value_at(other.at) if self.ends == other.ends else None


class RowReader:
    """One pass over the model block, which leaves its results in `densities` and `understood`."""

    def __init__(self, algebra: RowAlgebra) -> None:
        self.densities: list[RowDensity] = []
        self.understood: set[int] = set()  # The ids of statements that do no more than assign.
        self._algebra, self._graph = algebra, algebra.graph
        self._held: dict[str, _Held] = {}
        self._changing: set[str] = set()  # In the loops that are open.
        self._nest: Nest = ()
        self._loop: Statement | None = None
        self._read_all(self._graph.statements("model"))

    def _read_all(self, statements: Iterable[Statement]) -> None:
        for statement in statements:
            try:
                self._read(statement)
            except NotRewritable:
                self._forget(_assigned_in(statement))

    def _read(self, statement: Statement) -> None:
        match statement:
            case st.Block(body=body):
                self._read_all(body)
                self._forget({inner.value for inner in body if isinstance(inner, st.Declare)})
            case st.If():
                self._read_if(statement)
            case st.For() if not any(isinstance(inner, st.Jump) for inner in st.walk([statement])):
                self._read_for(statement)
            case st.Declare(value=name, expressions=values):
                self._require_plain(statement.all_expressions())
                self._held[name] = _Held(None)
                self.understood.update([] if values else [id(statement)])
                for value in values:
                    self._assign(statement, Name(name), value)
            case st.Assign(value="=", expressions=[left, right]):
                self._assign(statement, left, right)
            case st.Assign(value=operator, expressions=[left, right]):
                self._assign(statement, left, binary(left, operator.removesuffix("="), right))
            case st.Tilde(truncation=()):
                density = tilde_as_call(self._graph, statement)
                name = f"{statement.value}_lup{density.value[-2:]}"
                self._read_density(statement, replace(density, value=name))
            case st.AddToTarget(expressions=[value]) if is_density(value):
                self._read_density(statement, value)
            case _:
                raise NotRewritable

    def _forget(self, names: set[str]) -> None:
        """Forget what these variables hold, and what others hold in terms of them."""
        self._held = {
            name: held
            for name, held in self._held.items()
            if name not in names and not (held.value and held.value.names() & names)
        }

    def _require_plain(self, roots: Iterable[Expression]) -> None:
        """Raise unless each part can be computed at another time, with no other effect."""
        for root in roots:
            if _is_too_large(root):
                raise NotRewritable
            for node in root.walk():
                is_lazy = isinstance(node, ex.Conditional) or node.value in ("&&", "||")
                if isinstance(node, Call) and self._graph.functions(node.value):
                    raise NotRewritable
                if is_lazy and not self._algebra.is_data(self._resolved(node)):
                    raise NotRewritable

    def _resolved(self, root: Expression) -> Expression:
        """Return the expression with what is known of each local variable put in its place."""

        def resolve(old: Expression, parts: list[Expression]) -> Expression:
            node = old.with_parts(parts)
            variable, at = (parts[0], tuple(parts[1:])) if isinstance(node, Index) else (node, ())
            held = self._held.get(variable.value) if isinstance(variable, Name) else None
            # Through any other index, as in alpha[g[n]], the rows share what was computed once.
            is_counter = len(at) == 1 and at[0].value in self._algebra.counters
            return (held and (is_counter or not held.ends) and held.value_at(at)) or node

        return root.fold(resolve)

    def _data(self, root: Expression) -> Expression:
        self._require_plain([root])
        if not self._algebra.is_data(resolved := self._resolved(root)):
            raise NotRewritable
        return resolved

    def _assign(self, statement: Statement, left: Expression, right: Expression) -> None:
        algebra, name = self._algebra, ex.indexed_variable(left)
        self._require_plain([right])
        for node in right.calls():
            if node.value not in _NEVER_REJECT:
                self._data(node)
        left_type = algebra.type_of(left)
        if isinstance(left, Name) and left_type.rank == 1 and not left_type.is_integer:
            declared, at = self._graph.symbols[name].type, algebra.new_counter()
            assert declared is not None
            value = algebra.as_real(self._resolved(algebra.element(right, at)))
            is_linked = isinstance(value, Call) and value.value in ("exp", "inv_logit")
            if not algebra.is_quick_by_row(value.parts[0] if is_linked else value, {at.value}):
                raise NotRewritable
            held = _Held(value, (at,), (ONE, self._data(declared.shape[0])))
        elif not name or (isinstance(left, Index) and not isinstance(left.parts[0], Name)):
            raise NotRewritable
        elif left_type == INT:
            held = _Held(self._data(right), tuple(map(self._data, left.parts[1:])))
        elif left_type == REAL and self._loop:  # Outside a loop it is computed once, and can stay.
            value = algebra.as_real(self._resolved(right))
            held = _Held(value, tuple(map(self._data, left.parts[1:])))
        else:
            raise NotRewritable
        assert held.value is not None
        if name in held.value.names() or _is_too_large(held.value):
            raise NotRewritable
        self._forget({name})
        self._held[name] = held
        self.understood.add(id(statement))

    @contextmanager
    def _inside(self, *steps: Counting | Expression) -> Iterator[None]:
        """Add to the nest, and on leaving go back to what was known before."""
        before = self._nest, self._loop, set(self._changing), dict(self._held)
        self._nest += steps
        yield
        self._nest, self._loop, self._changing, self._held = before

    def _read_if(self, statement: Statement) -> None:
        conditions = [self._data(condition) for condition in statement.expressions]
        for at, branch in enumerate(statement.body):
            failed = (ex.Prefix("!", (condition,)) for condition in conditions[:at])
            with self._inside(*failed, *conditions[at : at + 1]):
                self._read_all([branch])
        self._forget(_assigned_in(statement))

    def _read_for(self, statement: st.For) -> None:
        algebra, ends = self._algebra, [self._data(end) for end in statement.expressions]
        counter = algebra.new_counter()
        if statement.container:
            loop = Counting(counter, ONE, ex.call("size", ends[0]))
            current = algebra.element(ends[0], counter)
        else:
            loop, current = Counting(counter, *ends), counter
        changed, before = _assigned_in(statement), dict(self._held)
        if changed & ex.names_in(statement.expressions):  # Stan reads the ends in every round.
            raise NotRewritable
        self._forget(changed)
        known = {
            name: held
            for name, held in before.items()
            if name in changed and not (held.value and held.value.names() & changed)
        }
        filled = {name for name in known if _fills(statement, loop, name, known[name])}
        totals = {
            name: algebra.new_twin(name)  # For its value as a round begins.
            for name, held in known.items()
            if held.value and name not in filled and self._is_real_local(name)
        }
        varying = changed | {twin.value for twin in totals.values()}
        with self._inside(loop):
            self._loop = self._loop or statement
            self._changing |= varying
            self._held[statement.value] = _Held(current)
            for name, twin in totals.items():
                self._held[name] = replace(known[name], value=_at(twin, known[name].at))
            for name in filled:
                self._held[name] = _Held(known[name].value_at((counter,)), (counter,))
            self._read_all(statement.body)
            after = self._held
        for name, held in after.items():
            if name in filled and held.value and not held.value.names() & varying:
                self._held[name] = replace(held, ends=(loop.low, loop.high))
            elif name in totals and held.value and (start := known[name].value_like(held)):
                with suppress(NotRewritable):
                    added = summation(loop, _step(held.value, _at(totals[name], held.at), varying))
                    self._held[name] = replace(held, value=binary(start, "+", added))

    def _read_density(self, statement: Statement, density: Expression) -> None:
        algebra, graph = self._algebra, self._graph
        self._require_plain([density])
        stated = distribution_call(graph, density)
        kinds = {parameter.kind for parameter in stated.traits.parameters}
        if stated.is_user_defined or not stated.traits.is_univariate or kinds - {"real", "int"}:
            raise NotRewritable
        written, nest = (density.parts[0], *stated.arguments), self._nest
        is_vectorised = not all(map(algebra.is_scalar, written))
        arguments = written
        if is_vectorised:
            if algebra.is_scalar(written[0]):
                raise NotRewritable
            length, at = ex.call("size", self._data(written[0])), algebra.new_counter()
            nest += (Counting(at, ONE, length),)
            arguments = tuple(algebra.element(argument, at) for argument in written)
        arguments = tuple(map(self._resolved, arguments))
        if ex.names_in(arguments) & self._changing:
            raise NotRewritable
        drops = density.value.endswith(UNNORMALISED_ENDINGS)
        for old, new in zip(written, arguments, strict=True):
            # Stan takes any real local for a parameter, and so keeps constants that we would drop.
            is_local = any(self._is_real_local(name) for name in old.names())
            if drops and is_local and algebra.is_data(new):
                raise NotRewritable
        self.densities.append(
            RowDensity(
                statement, self._loop, nest, stated.family, arguments, density, is_vectorised
            )
        )

    def _is_real_local(self, name: str) -> bool:
        symbol = self._graph.symbols.get(name)
        return bool(symbol and symbol.is_local and symbol.type and symbol.type.scalar != "int")


def _is_too_large(root: Expression) -> bool:
    depth: int = root.fold(lambda _, depths: 1 + max(depths, default=0))
    return depth > _DEEPEST or len(list(root.walk())) > _MOST_NODES


def _at(variable: Name, indexes: tuple[Expression, ...]) -> Expression:
    return indexed(variable, *indexes) if indexes else variable


def _assigned_in(statement: Statement) -> set[str]:
    declared = {inner.value for inner in st.walk([statement]) if isinstance(inner, st.Declare)}
    return declared | {step.target for step in flow.assignments([statement])}


def _fills(statement: Statement, loop: Counting, name: str, before: _Held) -> bool:
    """Return whether each round sets only its own element, and no other element has a value."""
    own = indexed(Name(name), Name(statement.value))
    steps = [step for step in flow.assignments(statement.body) if step.target == name]
    is_own = all(step.statement.expressions[0] == own for step in steps)
    is_whole = before.value is None or before.ends == (loop.low, loop.high)
    return len(statement.expressions) == 2 and is_own and is_whole


def _step(total: Expression, earlier: Expression, varying: set[str]) -> Expression:
    """Return what a round adds to `earlier` to make `total`. Raise if it does anything else."""
    terms = list(ex.signed_terms(total))
    added = [ex.Prefix("-", (node,)) if minus else node for minus, node in terms if node != earlier]
    if (False, earlier) not in terms or len(added) != len(terms) - 1 or not added:
        raise NotRewritable
    if ex.names_in(added) & varying:
        raise NotRewritable
    return reduce(lambda left, right: binary(left, "+", right), added)
