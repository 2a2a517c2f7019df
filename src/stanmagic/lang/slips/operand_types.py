"""Operations that NumPy and R do on any values, and Stan only on some types."""

from collections.abc import Iterator, Mapping

from stanmagic.lang import expressions as ex
from stanmagic.lang import statements as st
from stanmagic.lang.distributions import DISTRIBUTIONS
from stanmagic.lang.slips.slipped_text import Placed, Slip, SlippedText
from stanmagic.lang.spans import Span
from stanmagic.lang.type_inference import ARITHMETIC, Inferred, Type, infer, infer_nodes

_VECTORS = (Type("vector"), Type("row_vector"))
_NUMBER_ARRAYS = (Type("real", 1), Type("int", 1))
_ELEMENTWISE = {
    "*": "To multiply two vectors element by element, use .* in place of *.",
    "/": "To divide two vectors element by element, use ./ in place of /.",
    "^": "To raise each element of a vector to a power, use .^ in place of ^.",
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
    def slip(span: Span, sentence: str, correction: str, whole: ex.Expression) -> Slip:
        # In a loop the slip may be a forgotten index, and the correction a different model.
        if placed.is_in_loop and isinstance(whole, ex.Name):
            return text.slip(span, sentence + _IN_LOOP.format(whole.text), None, placed.statement)
        return text.slip(
            span, sentence, None if placed.is_in_loop else correction, placed.statement
        )

    left, right = (types[id(part)] for part in node.parts)
    is_elementwise = {
        "*": left in _VECTORS and left == right,
        "/": left in _VECTORS and left == right,
        "^": left in _VECTORS and isinstance(right, Type) and right.is_scalar,
    }
    if is_elementwise.get(node.value):
        sign = Span(node.span.head, node.span.head + 1)
        is_after_digit = text.code[text.offsets(sign)[0] - 1].isdigit()  # `2./x` reads as 2. / x.
        correction = f" .{node.value} " if is_after_digit else f".{node.value}"
        vector = node.parts[0 if node.value == "^" else 1]
        yield slip(sign, _ELEMENTWISE[node.value], correction, vector)
    for part in node.parts if node.value in ARITHMETIC else ():
        if types[id(part)] in _NUMBER_ARRAYS:
            typed = text.typed(part)
            sentence = (
                f"{typed} is an array, and Stan does arithmetic only on numbers, vectors and "
            )
            sentence += "matrices. to_vector turns an array into a vector."
            yield slip(part.span, sentence, f"to_vector({typed})", part)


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
