"""%stan_sbc. It parses its line, calls sbc() and displays."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from IPython.core import magic

from stanmagic.errors import StanError
from stanmagic.notebook import arguments, display
from stanmagic.notebook.line_advice import LineRules, Namespace
from stanmagic.notebook.magic_wrapper import as_typed_and_stoppable
from stanmagic.notebook.models import is_model
from stanmagic.options import SBC, given_options, require_valid

if TYPE_CHECKING:
    from stanmagic.calibrate import Calibration
    from stanmagic.notebook.magics import StanMagics

UNFINISHED_NAME = "_stan_sbc"


@magic.magics_class
class CalibrationMagics(magic.Magics):
    def __init__(self, core: StanMagics) -> None:
        super().__init__(core.shell)
        self.core = core
        core.adviser.rules["stan_sbc"] = LineRules(arguments.SBC_OPTIONS, self._check_line)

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
        try:
            with self.core.adviser.advising("stan_sbc", line, namespace):
                model, generator, sources, options = self._read_line(line, namespace)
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

    def _check_line(self, line: str, namespace: Namespace) -> None:
        from stanmagic.calibration.planning import plan

        model, generator, sources, options = self._read_line(line, namespace)
        chosen = given_options(SBC, options)
        require_valid(SBC, chosen)
        plan(model, generator, sources, chosen.get("quantities"), chosen)

    def _read_line(
        self, line: str, namespace: Namespace
    ) -> tuple[Any, Any, list[Any], dict[str, Any]]:
        """Return the model, the generator or None, the sources and the keywords for `sbc`."""
        parsed = arguments.parse(line, arguments.SBC_OPTIONS, namespace)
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
        options = self.core.with_defaults(parsed.options)
        options.pop("cache", None)
        options |= {"expressions": parsed.expressions, "namespace": namespace}
        return model, generator, sources, options
