"""How much probability an interval holds. %load_ext imports this, so it must not import NumPy."""

from contextlib import suppress
from numbers import Real

from stanmagic.errors import StanError

USUAL_PROB = 0.9
_INNER_PROB = 0.5
_configured: float | None = None


def resolve_prob(prob: object = None) -> float:
    """Return `prob`, checked. None stands for `%config StanMagics.prob`, or else 0.9."""
    if prob is None:
        return _configured or USUAL_PROB
    if isinstance(prob, Real) and 0 < float(prob) < 1:
        return float(f"{float(prob):.7g}")  # So that 1 - 0.1 and a float32 0.9 are 0.9.
    meant = _likely_meant(prob)
    raise StanError(
        f"prob is {prob!r}, and must be one number above 0 and below 1. "
        f"For a {percent(meant)} interval, write prob={meant:g}."
    )


def _likely_meant(value: object) -> float:
    with suppress(ValueError):
        number = float(str(value).replace(",", ".").strip(" %"))
        if 0 < number < 100 and number != 1:
            return number / 100 if number > 1 else number
    return 0.95


def configure_prob(prob: float | None) -> None:
    """Set what None stands for from now on. None goes back to 0.9."""
    global _configured
    _configured = None if prob is None else resolve_prob(prob)


def tails(prob: float) -> tuple[float, float]:
    """Return the levels of the two quantiles that bound the central interval."""
    return round((1 - prob) / 2, 12), round((1 + prob) / 2, 12)


def with_inner(prob: float) -> tuple[float, ...]:
    """Return the widths that a plot marks, narrowest first: the middle half too, if that lies
    inside.
    """
    return (_INNER_PROB, prob) if prob > _INNER_PROB else (prob,)


def percent(share: float) -> str:
    return f"{100 * share:.8g}%"


def quantile_name(level: float) -> str:
    """Return the quantile's column in a summary, such as `q2.5`."""
    return f"q{percent(level).removesuffix('%')}"
