"""Operations that NumPy and R do on any values, and Stan only on some types."""

from collections.abc import Iterator, Mapping

from stanmagic.lang import expressions as ex
from stanmagic.lang import statements as st
from stanmagic.lang.distributions import DISTRIBUTIONS
from stanmagic.lang.slips.slipped_text import Placed, Slip, SlippedText
from stanmagic.lang.spans import Span
from stanmagic.lang.type_inference import ARITHMETIC, INT, Inferred, Type, infer, infer_nodes

_VECTORS = (Type("vector"), Type("row_vector"))
_NUMBER_ARRAYS = (Type("real", 1), Type("int", 1))
_ELEMENTWISE = {
    "*": "To multiply two vectors element by element, use .*. For the sum of those products, use "
    "dot_product.",
    "/": "To divide two vectors element by element, use ./ in place of /.",
}
_IN_LOOP = " In a loop, you may have meant one element, as in {}[i]."


def find(text: SlippedText) -> Iterator[Slip]:
    for placed in text.statements():
        for root in placed.statement.expressions:
            types = infer_nodes(text.scopes, root)
            for node in root.walk():
                if isinstance(node, ex.Binary):
                    yield from _arithmetic(text, node, types, placed)
        if isinstance(placed.statement, st.Tilde):
            yield from _counts_that_are_real(text, placed.statement)


def _arithmetic(
    text: SlippedText, node: ex.Binary, types: Mapping[int, Inferred], placed: Placed
) -> Iterator[Slip]:
    def slip(span: Span, sentence: str, correction: str | None, whole: ex.Expression) -> Slip:
        # In a loop the slip may be a forgotten index, and the correction a different model.
        if placed.is_in_loop and isinstance(whole, ex.Name):
            return text.slip(span, sentence + _IN_LOOP.format(whole.text), None, placed.statement)
        return text.slip(
            span, sentence, None if placed.is_in_loop else correction, placed.statement
        )

    left, right = (types[id(part)] for part in node.parts)
    if node.value in _ELEMENTWISE and left in _VECTORS and left == right:
        sign = Span(node.span.head, node.span.head + 1)
        is_after_digit = text.code[text.offsets(sign)[0] - 1].isdigit()  # `2./x` reads as 2. / x.
        correction = f" .{node.value} " if is_after_digit else f".{node.value}"
        is_certain = _has_one_length(text, node, placed.statement)
        yield slip(
            sign, _ELEMENTWISE[node.value], correction if is_certain else None, node.parts[1]
        )
    for part in node.parts if node.value in ARITHMETIC else ():
        if types[id(part)] in _NUMBER_ARRAYS:
            typed = text.typed(part)
            sentence = (
                f"{typed} is an array, and {node.value} works only on numbers, vectors and "
                "matrices. to_vector turns an array into a vector."
            )
            yield slip(part.span, sentence, f"to_vector({typed})", part)


def _has_one_length(text: SlippedText, node: ex.Binary, statement: st.Statement) -> bool:
    """Return whether both operands, and what the statement sets, are declared with one length.

    If they are not, an inner product may be meant.
    """

    def lengths(part: ex.Expression, of_parts: list[set[ex.Expression]]) -> set[ex.Expression]:
        symbol = text.scopes.symbols.get(part.value) if isinstance(part, ex.Name) else None
        if symbol and symbol.type:
            return set(symbol.type.shape)
        return set().union(*(of_parts[1:] if isinstance(part, ex.Index) else of_parts))

    if isinstance(statement, st.Declare):
        of_result = set(statement.type.shape)
    elif isinstance(statement, st.Tilde | st.Assign):
        of_result = statement.expressions[0].fold(lengths)
    else:
        return False
    return len(of_result) == 1 and all(part.fold(lengths) == of_result for part in node.parts)


def whole_number_divisions(text: SlippedText) -> Iterator[Slip]:
    """Find what is valid Stan, but has another value in Python and R."""
    sentence = "In Stan, one int divided by another has no decimals. Multiply the first by 1.0."
    for statement, _, _ in text.statements():
        for root in statement.expressions:
            types = infer_nodes(text.scopes, root)
            for node in root.walk():
                if isinstance(node, ex.Binary) and node.value == "/" and types[id(node)] == INT:
                    yield text.slip(node.span, sentence, None, statement)


def _counts_that_are_real(text: SlippedText, statement: st.Tilde) -> Iterator[Slip]:
    outcome, row = statement.expressions[0], DISTRIBUTIONS.get(statement.value)
    if row is None or not row.is_discrete or text.may_define(row.name):
        return
    variable = ex.split_indexes(outcome)[0]
    symbol = text.scopes.symbols.get(variable.value) if isinstance(variable, ex.Name) else None
    if symbol and infer(text.scopes, outcome).is_integer is False:
        sentence = f"{row.name} is a distribution of whole numbers, and {variable.text} is real."
        if symbol.block == "data":
            sentence += " Declare it with int, as in array[N] int."
        yield text.slip(outcome.span, sentence, None, statement)
