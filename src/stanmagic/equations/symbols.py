"""Chooses the symbol for each variable: `sigma_y` is a sigma with a y below it."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from stanmagic.equations import maths
from stanmagic.equations.maths import GREEK, Maths
from stanmagic.lang import StanType
from stanmagic.lang.scopes import as_typed


@dataclass(frozen=True)
class MathSymbol:
    """How a variable is written."""

    stem: str
    label: str = ""  # The first of its subscripts.
    copy: int = 1  # Which of the variables with this name it is.
    is_column: bool = False  # The stem is the user's own text, and not one of Stan's names.
    is_mean: bool = False

    @property
    def is_letter(self) -> bool:
        return _is_letter(self.stem) and not self.is_column

    def written(self, subscripts: Collection[Maths] = (), is_bold: bool = False) -> Maths:
        if self.is_column:
            stem = (maths.overlined if self.is_mean else maths.grouped)(maths.text(self.stem))
        elif self.is_letter:
            stem = maths.letter(self.stem, is_bold)
        else:
            stem = maths.identifier(self.stem, "mathbf" if is_bold else "mathrm")
        whole = maths.subscripted(stem, [self._written_label(), *subscripts])
        if self.copy == 1:
            return whole
        return maths.grouped(maths.raised(whole, maths.sign(f"({self.copy})"))).binding(maths.ATOM)

    def _written_label(self) -> Maths:
        if not self.label or self.label.isdigit():
            return maths.number(self.label)
        return maths.letter(self.label) if self.label in GREEK else maths.identifier(self.label)


def _is_letter(word: str) -> bool:
    return word in GREEK or len(word) == 1


def _shortened(name: str, containers: Collection[str], integers: Collection[str]) -> MathSymbol:
    parts = re.fullmatch(r"([A-Za-z]+)(?:_?([0-9]+)|_(\w+))?", name)
    if not parts or not _is_letter(parts[1]):
        return MathSymbol(name)
    label = parts[2] or parts[3] or ""
    # beta1 must not be taken for beta[1].
    if parts[1] in containers and (label.isdigit() or label in integers):
        return MathSymbol(name)
    return MathSymbol(parts[1], label)


def symbols_for(variables: Mapping[str, StanType | None]) -> dict[str, MathSymbol]:
    """Return a symbol for each variable. Only loops' counters, which have no type, share any."""
    containers = {as_typed(name) for name, kind in variables.items() if kind and kind.shape}
    integers = {as_typed(n) for n, kind in variables.items() if not kind or kind.base == "int"}
    short = {word: _shortened(word, containers, integers) for word in map(as_typed, variables)}
    uses, copies, symbols = Counter(short.values()), Counter[str](), {}
    for name, kind in sorted(variables.items(), key=lambda pair: pair[1] is not None):
        word = as_typed(name)
        copies[word] = copies[word] + 1 if kind else 1
        symbol = short[word] if uses[short[word]] == 1 else MathSymbol(word)
        symbols[name] = replace(symbol, copy=copies[word])
    return symbols
