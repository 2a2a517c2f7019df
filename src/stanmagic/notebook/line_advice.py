"""Refuses a magic's line with the user's own line corrected, once that has been tried."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

from stanmagic import call_site
from stanmagic.command import MagicCall
from stanmagic.errors import CompileError, DataError, SamplingError, StanError, ToolchainError
from stanmagic.notebook import words
from stanmagic.notebook.line_slips import TypedLine, correct_line
from stanmagic.notebook.models import Models
from stanmagic.options import Kind

Namespace = dict[str, Any]


class LineRules(NamedTuple):
    options: Mapping[str, Kind]
    # Raises what the magic would before it samples. It shows nothing, and changes nothing.
    check: Callable[[str, Namespace], object]


class LineAdviser:
    def __init__(self, models: Models) -> None:
        self._models = models
        self.rules: dict[str, LineRules] = {}  # By the magic's name.

    @contextmanager
    def advising(self, magic: str, text: str, namespace: Namespace) -> Iterator[None]:
        """Run a magic's body. If that refuses a line that has known slips, say so instead."""
        try:
            yield
        except (CompileError, SamplingError, ToolchainError):  # These are not about the line.
            raise
        except StanError as error:
            line, sentences = self._corrected(magic, text, namespace)
            if not sentences or not self._error_of(self._line(magic, text, namespace)):
                raise
            targets = call_site.magic_targets()
            advice = self._advice(line, sentences, targets, error, line.text == text)
            raise (DataError if isinstance(error, DataError) else StanError)(advice) from None

    def refuse(
        self, magic: str, text: str, namespace: Namespace, sentence: str, targets: Sequence[str]
    ) -> NoReturn:
        """Refuse a line whose magic was miswritten, and offer it with `magic` if that works."""
        if magic not in self.rules:
            raise StanError(sentence)
        line, sentences = self._corrected(magic, text, namespace)
        raise StanError(self._advice(line, [sentence, *sentences], targets))

    def _line(self, magic: str, text: str, namespace: Namespace) -> TypedLine:
        return TypedLine(magic, text, self.rules[magic].options, namespace, self._models.last())

    def _corrected(
        self, magic: str, text: str, namespace: Namespace
    ) -> tuple[TypedLine, list[str]]:
        line = self._line(magic, text, namespace)
        with suppress(StanError):  # A line with an unclosed bracket has no words to correct.
            if magic == "stan_sample" and _is_formula(line):
                line, sentences = self._corrected("stan_glm", text, namespace)
                return line, ["A formula is fitted with %stan_glm.", *sentences]
            text, sentences = correct_line(line)
            return replace(line, text=text), sentences
        return line, []

    def _error_of(self, line: TypedLine) -> StanError | None:
        try:
            self.rules[line.magic].check(line.text, dict(line.namespace))
        except StanError as error:
            return error
        return None

    def _advice(
        self,
        line: TypedLine,
        sentences: list[str],
        targets: Sequence[str],
        first_error: StanError | None = None,
        is_unchanged: bool = False,
    ) -> str:
        error, sentences = self._error_of(line), list(dict.fromkeys(sentences))
        if error is None:
            command = MagicCall(tuple(targets), f"%{line.magic}", (line.text.strip(),))
            return "\n".join([*sentences, f"Write:\n  {str(command).strip()}"])
        if str(error) == str(first_error):
            return "\n".join(sentences if is_unchanged else [*sentences, "", str(error)])
        return "\n".join([*sentences, "", "With that corrected, there is more:", str(error)])


def _is_formula(line: TypedLine) -> bool:
    """Return whether the line starts with a formula, and not with a model or its data."""
    outcome, tilde, _ = words.outside_brackets(line.text).partition("~")
    first = outcome.split()[0] if outcome.split() else ""
    return bool(tilde) and "=" not in outcome and first not in line.namespace
