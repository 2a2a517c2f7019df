"""%stan_sbc. It parses its line, calls sbc() and displays."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from IPython.core import magic

from stanmagic.errors import StanError
from stanmagic.notebook import arguments, display
from stanmagic.notebook.magic_wrapper import as_typed_and_stoppable
from stanmagic.notebook.models import is_model

if TYPE_CHECKING:
    from stanmagic.calibrate import Calibration
    from stanmagic.notebook.magics import StanMagics

UNFINISHED_NAME = "_stan_sbc"


@magic.magics_class
class CalibrationMagics(magic.Magics):
    def __init__(self, core: StanMagics) -> None:
        super().__init__(core.shell)
        self.core = core

    @magic.line_magic
    @magic.needs_local_scope
    @as_typed_and_stoppable
    @arguments.with_help(arguments.SBC_LINE)
    def stan_sbc(self, line: str, local_ns: dict[str, Any] | None = None) -> Calibration:
        """Test a program by fitting it to many simulated data sets whose true values are known.

        %stan_sbc MODEL [GENERATOR] [SOURCE ...] [VAR=EXPR ...] [options]

        GENERATOR is a Stan program with no parameters, or a function(rng) that returns a dict.
        With none, the data are simulated from the model's own priors and likelihood.

        Example::

            result = %stan_sbc coin generate N=20 --n-sims 400 --chains 2 --seed 1
        """
        from stanmagic.calibrate import CalibrationError, CalibrationStopped, sbc

        namespace = self.core.namespace | (local_ns or {})
        parsed = arguments.parse(line, arguments.SBC_OPTIONS, namespace)
        model, generator, sources = self._take(parsed, namespace)
        options = self.core.with_defaults(parsed.options)
        options.pop("cache", None)
        options |= {"expressions": parsed.expressions, "namespace": namespace}
        try:
            result = sbc(model, generator, *sources, **options)
        except (CalibrationStopped, CalibrationError) as error:
            self.core.namespace[UNFINISHED_NAME] = error.finished
            print(f"The finished trials are in {UNFINISHED_NAME}: {error.finished.tally}.")
            raise
        if not options.get("quiet"):
            display.show_calibration(result)
        elif not result.ok:
            print(result.verdict)
        display.mark_returned(result, shown=not options.get("quiet"))
        return result

    def _take(
        self, parsed: arguments.Arguments, namespace: dict[str, Any]
    ) -> tuple[Any, Any, list[Any]]:
        """Return the line's model, its generator or None, and its sources."""
        usage = "Write %stan_sbc MODEL --data DF, or %stan_sbc MODEL GENERATOR [SOURCE ...]"
        if not parsed.words:
            raise StanError(usage)
        model, rest = self.core.models.take(parsed.words[:1], namespace)
        if rest:
            raise StanError(f"{parsed.words[0]} is not a model. {usage}")
        sources = [
            arguments.evaluate(word, namespace, "A data source" if at else "The generator")
            for at, word in enumerate(parsed.words[1:])
        ]
        has_generator = sources and (is_model(sources[0]) or callable(sources[0]))
        generator = sources.pop(0) if has_generator else None
        programs = [
            candidate.program
            for candidate in (model, generator)
            if candidate and is_model(candidate)
        ]
        declared = {
            declaration.name for program in programs for declaration in program.declared("data")
        }
        for name, text in parsed.expressions.items():
            if name in arguments.SBC_OPTIONS and name not in declared:
                raise StanError(f"{name} is not data. Did you mean {arguments.flag(name)} {text}?")
        return model, generator, sources
