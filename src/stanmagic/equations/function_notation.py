"""How mathematics writes Stan's numbers, comparisons and commonest functions."""

from collections.abc import Callable

from stanmagic.equations import maths
from stanmagic.equations.maths import ATOM, PRODUCT, Maths, applied, number, raised, sign

_ONE = number(1)
LOGARITHM = sign(r"\log", "log")
EXPONENTIAL = sign(r"\exp", "exp")
COMPARISONS = {
    "==": maths.EQUALS,
    "!=": sign(r" \ne ", " ≠ "),
    "<": sign(" < "),
    "<=": maths.AT_MOST,
    ">": maths.ABOVE,
    ">=": maths.AT_LEAST,
}
CONNECTIVES = {"&&": maths.text(" and "), "||": maths.text(" or ")}
OPPOSITES = {"==": "!=", "<": ">=", ">": "<=", "&&": "||"}
OPPOSITES |= {opposite: operator for operator, opposite in OPPOSITES.items()}
CONSTANTS = {
    "pi": maths.letter("pi"),
    "positive_infinity": maths.INFINITY,
    "negative_infinity": maths.MINUS_INFINITY,
}
FUNCTION_NAMES = {
    "exp": EXPONENTIAL,
    "log": LOGARITHM,
    "inv_logit": raised(maths.identifier("logit", "operatorname"), number(-1)),
}
# These hold for one number. Of a matrix, a power or bars would mean something else.
OF_ONE_NUMBER: dict[str, Callable[[Maths], Maths]] = {
    "abs": lambda x: maths.bracketed(x, "||"),
    "inv": lambda x: maths.fraction(_ONE, x),
    "inv_sqrt": lambda x: maths.fraction(_ONE, maths.square_root(x)),
    "inv_square": lambda x: raised(x.at_least(ATOM), number(-2)),
    "log1m": lambda x: applied(LOGARITHM, _ONE + maths.MINUS + x.at_least(PRODUCT)),
    "log1p": lambda x: applied(LOGARITHM, _ONE + maths.PLUS + x.at_least(PRODUCT)),
    "sqrt": maths.square_root,
    "square": lambda x: raised(x.at_least(ATOM), number(2)),
    "Phi": lambda x: applied(sign(r"\Phi", "Φ"), x),
}
# Stan's function for each operator that has no sign in mathematics.
OPERATOR_FUNCTIONS = {
    "%": "modulus",
    "./": "elt_divide",
    "^": "pow",
    ".^": "pow",
    "/": "mdivide_right",
    "\\": "mdivide_left",
}


def literal(digits: str) -> Maths:
    mantissa, _, exponent = digits.lower().replace("_", "").partition("e")
    if "." in mantissa:
        mantissa = mantissa.rstrip("0").rstrip(".") or "0"
    mantissa = f"0{mantissa}" if mantissa.startswith(".") else mantissa
    if not exponent:
        return number(mantissa)
    power = raised(number(10), number(int(exponent)))
    return power if mantissa == "1" else maths.product(number(mantissa), power)
