"""Sets out a whole program: the likelihood, then what it is computed from, then the priors."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from stanmagic.analysis import flow, graph_of
from stanmagic.analysis.densities import densities_in, density_function, is_density
from stanmagic.analysis.factors import Likelihood, RowLikelihood, factors_of
from stanmagic.equations.declared_limits import limits_of
from stanmagic.equations.distribution_notation import with_argument_names
from stanmagic.equations.equations_result import Equation, Equations, Remark, Section
from stanmagic.equations.expression_writer import ExpressionWriter, Notation
from stanmagic.equations.maths import SIMILAR, identifier, text
from stanmagic.equations.shown_model import ShownModel
from stanmagic.equations.single_assignment import Elements, Target, leaves
from stanmagic.equations.statement_equations import (
    EquationLine,
    StatementWriter,
    is_repeated,
    subject_of,
    summands,
)
from stanmagic.equations.statement_order import StatementOrder, TopStatement
from stanmagic.equations.value_shapes import NotAnEquation
from stanmagic.lang import Declaration, Statement, walk
from stanmagic.lang.edits import extent
from stanmagic.lang.expressions import Name, indexed, indexed_variable, names_in, number
from stanmagic.lang.statements import PLAIN_TYPES, Assign, Declare, Tilde, nodes_in

_LIKELIHOOD, _DEFINITIONS, _LEVELS, _PRIORS = "Likelihood", "Definitions", "Levels", "Priors"
_TERMS, _CODE = "Other terms", "The rest of the model, in Stan"
_DATA, _DATA_CODE = "Computed from the data", "Computed from the data, in Stan"
_AFTER, _AFTER_CODE = "Generated quantities", "Generated quantities, in Stan"
_FUNCTIONS = "Functions, in Stan"
_TITLES = (
    *(_LIKELIHOOD, _DEFINITIONS, _LEVELS, _PRIORS, _TERMS, _CODE),
    *(_DATA, _DATA_CODE, _AFTER, _AFTER_CODE, _FUNCTIONS),
)
_BY_KIND = {"definition": _DEFINITIONS, "observed": _LIKELIHOOD, "level": _LEVELS, "prior": _PRIORS}
_BY_BLOCK = {"transformed data": _DATA, "generated quantities": _AFTER}
_CODE_BY_BLOCK = {"transformed data": _DATA_CODE, "generated quantities": _AFTER_CODE}


def program_equations(model: ShownModel) -> Equations:
    equations = _ProgramWriter(model).equations()
    return Equations(equations.sections, [*model.remarks, *equations.remarks])


class _ProgramWriter:
    def __init__(self, model: ShownModel) -> None:
        self._program = model.program
        self._graph = graph = graph_of(model.program)
        self._order = StatementOrder(graph)
        self._notation = Notation(model.symbols, self._order.passes, model.element_labels)
        steps = graph.steps("transformed parameters", "model")
        self._unknowns = frozenset(flow.downstream(graph.declared("parameters"), steps, True))
        self._priors = self._prior_targets()
        self._writer = partial(
            StatementWriter, graph, self._notation, self._unknowns, frozenset(self._priors)
        )

    def _prior_targets(self) -> dict[str, list[tuple[TopStatement, Target]]]:
        """Return where each parameter is given a distribution, if no element is given two."""
        graph, targets, repeated = self._graph, defaultdict(list), set()
        for step in self._order.steps:
            for statement, context in leaves(step.statement):
                for term in filter(is_density, summands(graph, statement)):
                    subject = subject_of(graph, term)
                    targets[indexed_variable(subject)].append((step, Target(subject, context)))
                    with suppress(NotAnEquation):
                        if is_repeated(graph, term):
                            repeated.add(indexed_variable(subject))
        return {
            name: own
            for name, own in targets.items()
            if name in graph.declared("parameters") - repeated
            and Elements(graph, name).are_named_once([target for _, target in own])
        }

    def equations(self) -> Equations:
        written: dict[TopStatement, list[tuple[str, EquationLine]]] = {}
        for step in self._order.steps:
            try:
                written[step] = [
                    (self._title(step, statement, line), line)
                    for statement, context in leaves(step.statement)
                    for line in self._writer(statement, context).lines()
                ]
            except NotAnEquation:
                continue
        as_code = self._order.needing_code({*self._order.steps} - written.keys())
        lines = [pair for step in written if step not in as_code for pair in written[step]]
        equations, code = defaultdict(list), self._code(as_code)
        for title, line in lines:
            equations[title].append(line.equation)
        equations[_DEFINITIONS] = _top_down(equations[_DEFINITIONS], equations[_LIKELIHOOD])
        has_more = bool(code[_CODE]) or any(line.kind == "term" for _, line in lines)
        flat = [d for d in self._program.declared("parameters") if self._lacks_prior(d, as_code)]
        terms = [equation.source for equation in equations[_TERMS]]
        subjects = names_in(density.outcome for density in densities_in(self._graph, terms))
        in_terms = flow.upstream(subjects, self._graph.steps("transformed parameters", "model"))
        for declared in flat:
            try:
                equations[_PRIORS] += self._flat_priors(declared, as_code, in_terms)
            except NotAnEquation:
                code[_CODE].insert(0, f"{declared.text};  // a parameter")
        sections = [Section(t, equations[t], code[t]) for t in _TITLES if equations[t] or code[t]]
        remarks = _remarks([line for _, line in lines], bool(flat) and has_more)
        return Equations(sections, list(remarks))

    def _title(self, step: TopStatement, statement: Statement, line: EquationLine) -> str:
        if step.block in _BY_BLOCK or line.kind != "term":
            return _BY_BLOCK.get(step.block) or _BY_KIND[line.kind]
        factors = factors_of(self._graph).of(statement)
        is_likelihood = all(isinstance(factor, Likelihood | RowLikelihood) for factor in factors)
        return _LIKELIHOOD if factors and is_likelihood else _TERMS

    def _shown_priors(self, name: str, as_code: set[TopStatement]) -> list[Target]:
        return [target for step, target in self._priors.get(name, ()) if step not in as_code]

    def _lacks_prior(self, declared: Declaration, as_code: set[TopStatement]) -> bool:
        targets = self._shown_priors(declared.name, as_code)
        return not (targets and Elements(self._graph, declared.name).are_all_named(targets))

    def _flat_priors(
        self, declared: Declaration, as_code: set[TopStatement], in_terms: set[str]
    ) -> list[Equation]:
        writer = ExpressionWriter(self._graph, self._notation)
        variable, kind = Name(declared.name), declared.type
        source = next(s for s in self._graph.statements("parameters") if s.value == declared.name)
        flat, targets = (identifier("Flat"),), self._shown_priors(declared.name, as_code)
        labels = self._notation.element_labels.get(declared.name)
        if labels and len(kind.shape) == 1:  # A formula's vector, with a prior for each element.
            elements = (indexed(variable, number(str(at + 1))) for at in range(len(labels)))
            return [
                Equation(
                    source, writer.write(e), SIMILAR, flat, tuple(limits_of(writer, kind, e, ()))
                )
                for e in elements
                if all(e != target.left for target in targets)
            ]
        axes = len(kind.shape if kind.base in PLAIN_TYPES else kind.array_sizes)
        indexes = [writer.new_index(variable, axis) for axis in range(axes)]
        at = tuple(index.subscript for index in indexes)
        conditions = [*(index.range for index in indexes), *limits_of(writer, kind, variable, at)]
        if targets:
            conditions.append(text("where no other line gives its prior"))
        if declared.name in in_terms:
            conditions.append(text("apart from the other terms"))
        return [Equation(source, writer.write(variable, at), SIMILAR, flat, tuple(conditions))]

    def _code(self, as_code: set[TopStatement]) -> defaultdict[str, list[str]]:
        """Return the lines of Stan under each title, with the declarations of what they set."""
        code: defaultdict[str, list[str]] = defaultdict(list)
        computed = {name for step in as_code for name in step.sets}
        for step in self._order.steps:
            statement = step.statement
            if step in as_code or (isinstance(statement, Declare) and statement.value in computed):
                own, typed = code[_CODE_BY_BLOCK.get(step.block, _CODE)], self._text(statement)
                if not isinstance(statement, Declare) or own[-len(typed) :] != typed:  # real a, b;
                    own += typed
        code[_FUNCTIONS] = [line for f in self._functions_used() for line in self._text(f)]
        return code

    def _functions_used(self) -> list[Statement]:
        graph = self._graph

        def called_in(statements: Sequence[Statement]) -> set[str]:
            tildes = (s.value for s in walk(statements) if isinstance(s, Tilde))
            densities = {density_function(graph, family) for family in tildes}
            return densities | {node.value for node in nodes_in(statements)}

        used = flow.closure(
            called_in([step.statement for step in self._order.steps]),
            lambda names: called_in([f for name in names for f in graph.functions(name)]),
        )
        return [f for f in graph.statements("functions") if f.value in used and f.body]

    def _text(self, statement: Statement) -> list[str]:
        """Return a statement's lines as they were typed, without comments."""
        span = extent(self._program.tokens, statement)
        first, *rest = self._program.tokens[span.start : span.stop]
        lines, line = [first.text], first.location.line
        for token in rest:
            if token.location.line != line:
                lines.append(" " * (token.location.column - first.location.column) + token.text)
            else:
                lines[-1] += (" " if token.gap else "") + token.text
            line = token.location.line
        return lines


def _top_down(definitions: list[Equation], likelihood: list[Equation]) -> list[Equation]:
    """Put first what the likelihood reads, then what that reads, and so on."""
    ordered, newest, rest = [], likelihood, definitions
    while newest:
        read = names_in(node for equation in newest for node in equation.source.expressions)
        newest = [equation for equation in rest if _defined(equation.source) in read]
        rest = [equation for equation in rest if _defined(equation.source) not in read]
        ordered += newest
    return ordered + rest


def _defined(statement: Statement) -> str:
    return indexed_variable(statement.left) if isinstance(statement, Assign) else statement.value


def _remarks(lines: Iterable[EquationLine], has_flat_and_more: bool) -> Iterator[Remark]:
    lines = list(lines)
    families = dict.fromkeys(family for line in lines for family in line.families)
    if named := list(filter(None, map(with_argument_names, families))):
        yield Remark(f"The arguments are as in Stan: {'; '.join(named)}.")
    if any(line.is_half for line in lines):
        yield Remark("A raised + means the positive half of the distribution.")
    if any(line.is_cut_by_bounds for line in lines):
        yield Remark(
            "A limit beside a distribution cuts it off. Stan does not scale up what is left, as "
            "it does for a truncation."
        )
    if has_flat_and_more:
        yield Remark(
            "Flat means that no line here gives the parameter a distribution of its own. A term "
            "of the log density, or a line of Stan, may still act as its prior."
        )
