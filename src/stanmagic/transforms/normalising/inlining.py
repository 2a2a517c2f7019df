"""Puts the body of a user's function in the place of a call that adds to the density."""

from collections.abc import Sequence

from stanmagic.analysis.densities import is_density, is_tail, tilde_as_call
from stanmagic.analysis.factors import Factors
from stanmagic.analysis.factors.kinds import NotUnderstood
from stanmagic.analysis.graph import Graph
from stanmagic.lang import Expression, Statement, walk
from stanmagic.lang.distributions import normalised_name
from stanmagic.lang.edits import Edits, extent
from stanmagic.lang.expressions import Binary, Call, Index, Name, signed_terms
from stanmagic.lang.printing import to_operand, to_stan
from stanmagic.lang.scopes import as_typed
from stanmagic.lang.statements import (
    AddToTarget,
    Block,
    CallStatement,
    Declare,
    For,
    FunctionDefinition,
    If,
    Return,
    Tilde,
    nodes_in,
)
from stanmagic.lang.tokens import Token
from stanmagic.lang.type_inference import declared_type
from stanmagic.transforms.distribution_code import hold
from stanmagic.transforms.normalising.statement_edits import StatementEdits, in_the_way
from stanmagic.transforms.stan_writer import StanWriter


def inline_functions(factors: Factors, edits: StatementEdits) -> None:
    for statement in in_the_way(factors):
        for call, weight, others in _added_calls(factors.graph, statement):
            if function := _made_of_densities(factors.graph, call):
                out = edits.writer(statement)
                out.add(*(f"target += {other};" for other in others))
                try:
                    edits.put(statement, out, _body(out, function, call, weight))
                except NotUnderstood:
                    continue
                break


def _added_calls(graph: Graph, statement: Statement) -> list[tuple[Expression, str, list[str]]]:
    """Return each call whose value the statement adds, with its multiplier and the other terms."""
    if isinstance(statement, Tilde):
        return [] if statement.truncation else [(tilde_as_call(graph, statement), "", [])]
    if isinstance(statement, CallStatement) and statement.function.endswith("_lp"):
        return [(statement.expressions[0], "", [])]
    if not isinstance(statement, AddToTarget) or not graph.is_scalar(statement.expressions[0]):
        return []
    terms, calls = list(signed_terms(statement.expressions[0])), []
    texts = [f"{'-' if is_negative else ''}{to_operand(node)}" for is_negative, node in terms]
    for at, (is_negative, node) in enumerate(terms):
        weight = ""
        if isinstance(node, Binary) and node.value == "*":
            weight, node = f"{to_operand(node.parts[0])} * ", node.parts[1]
        # Inside an _lp function, a ~ statement would not get the multiplier.
        if not is_negative and not (weight and node.value.endswith("_lp")):
            calls.append((node, weight, texts[:at] + texts[at + 1 :]))
    return calls


def _made_of_densities(graph: Graph, call: Expression) -> FunctionDefinition | None:
    """Return the function that is called, if it is the user's and uses Stan's distributions."""
    name = normalised_name(call.value) if isinstance(call, Call) else ""
    defined = [f for f in graph.program.scopes.overloads(name, len(call.parts)) if f.body]
    if len(defined) != 1:
        return None
    calls = [node for node in nodes_in(defined) if isinstance(node, Call)]
    leads_on = any(is_density(n) or is_tail(n) or graph.functions(n.value) for n in calls)
    return defined[0] if leads_on or name.endswith("_lp") else None


def _body(
    out: StanWriter, function: FunctionDefinition, call: Expression, weight: str
) -> list[Token]:
    """Return the function's block for this call. Any variables for its arguments go to `out`."""
    graph, edits = out.graph, Edits(out.graph.program.tokens)
    inner = [s for s in walk(function.body) if isinstance(s, Declare | For)]
    names = {as_typed(s.value): out.name(as_typed(s.value)) for s in inner}
    for argument, node in zip(function.arguments, call.parts, strict=True):
        name, given = as_typed(argument.value), graph.type_of(node)
        if given is None:
            raise NotUnderstood
        is_same = given == declared_type(argument.type)
        if is_same and isinstance(node, Name | Index):
            names[name] = to_stan(node)
        else:
            names[name] = hold(out, node, name, None if is_same else "real").name
    span = extent(edits.tokens, function.body[0])
    for at in range(span.start, span.stop):
        before, word, after = (token.text for token in edits.tokens[at - 1 : at + 2])
        if word in names and after != "(" and (before, word, after) != (")", "T", "["):
            edits.replace(at, names[word])
    _add_returned_values(edits, function.body, weight)
    return edits.copy(range(span.start, span.stop))


def _add_returned_values(edits: Edits, statements: Sequence[Statement], weight: str) -> None:
    """Turn each `return x` into `target += x`, and put all that it would skip under an `else`."""
    for at, statement in enumerate(statements):
        rest = statements[at + 1 :]
        if not any(isinstance(inner, Return) for inner in walk([statement])):
            continue
        is_early = isinstance(statement, If) and not statement.has_else
        if rest and not (is_early and all(map(_always_returns, statement.body))):
            raise NotUnderstood
        if isinstance(statement, Return):
            edits.replace(
                statement.span.start, f"target += {weight}" if statement.expressions else ""
            )
            for value in statement.expressions if weight else ():
                edits.wrap(value.span, "(", ")")
        elif isinstance(statement, If | Block):
            for inner in [statement.body] if isinstance(statement, Block) else zip(statement.body):
                _add_returned_values(edits, inner, weight)
        else:
            raise NotUnderstood
        if rest:
            start, stop = rest[0].span.start, extent(edits.tokens, rest[-1]).stop
            _add_returned_values(edits, rest, weight)
            edits.prepend(start, edits.new_tokens("else { ", start))
            edits.extend(stop - 1, edits.new_tokens(" }", stop - 1))
        return


def _always_returns(statement: Statement) -> bool:
    if isinstance(statement, If):
        return statement.has_else and all(map(_always_returns, statement.body))
    if isinstance(statement, Block):
        return any(map(_always_returns, statement.body[-1:]))
    is_error = isinstance(statement, CallStatement) and statement.function == "reject"
    return isinstance(statement, Return) or is_error
