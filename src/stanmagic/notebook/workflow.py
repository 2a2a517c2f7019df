"""The magics for the steps around a fit. Each parses its line, calls one function and displays."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from IPython.core import magic
from IPython.display import display as show_object

from stanmagic import call_site
from stanmagic.command import MagicCall
from stanmagic.errors import StanError
from stanmagic.notebook import arguments, display, words
from stanmagic.notebook.line_advice import LineRules, Namespace
from stanmagic.notebook.magic_wrapper import as_typed_and_stoppable
from stanmagic.runs import Run

if TYPE_CHECKING:
    from stanmagic.fit import Fit
    from stanmagic.notebook.magics import StanMagics
    from stanmagic.reports.playground import Playground


@magic.magics_class
class WorkflowMagics(magic.Magics):
    def __init__(self, core: StanMagics) -> None:
        super().__init__(core.shell)
        self.core = core
        core.adviser.rules |= {
            "stan_compare": LineRules(arguments.COMPARE_OPTIONS, self._comparison),
            "stan_glm": LineRules(arguments.GLM_OPTIONS, self._check_glm),
            "stan_hmc": LineRules(arguments.HMC_OPTIONS, self._playground),
        }

    @magic.line_magic
    @magic.needs_local_scope
    @as_typed_and_stoppable
    def stan_compare(self, line: str, local_ns: dict[str, Any] | None = None) -> Any:
        """Compare fits by how well they predict (LOO), or set their posteriors side by side.

        %stan_compare FIT FIT ... [--log-likelihood v]
        %stan_compare FIT FIT ... --posterior [--var-names a,b] [--parameters a[1]] [--omit PATTERN]
                                  [VAR=OBSERVED_VALUES ...]

        Example::

            %stan_compare pooled by_county
            %stan_compare nuts advi --posterior --var-names theta theta=schools.y
        """
        namespace = self.core.namespace | (local_ns or {})
        with self.core.adviser.advising("stan_compare", line, namespace):
            result = self._comparison(line, namespace)
        show_object(result)
        display.mark_shown(result)
        return result

    def _comparison(self, line: str, namespace: Namespace) -> Any:
        parsed = arguments.parse(line, arguments.COMPARE_OPTIONS, namespace)
        names = [name for word in parsed.words for name in words.at_commas(word)]
        fits = {name: arguments.evaluate(name, namespace, "A fit") for name in names}
        if parsed.options.pop("posterior", False):
            from stanmagic.plots.side_by_side import compare_posteriors

            observed = {
                name: arguments.evaluate(text, namespace, f"The observed {name}")
                for name, text in parsed.expressions.items()
            }
            parsed.options.pop("log_likelihood", None)
            return compare_posteriors(fits, observed=observed, **parsed.options)
        from stanmagic.criticism.comparison import compare

        var_name = parsed.options.pop("log_likelihood", None)
        if parsed.options or parsed.expressions:
            raise StanError("Variables and observed values go with --posterior. Add that.")
        return compare(fits, var_name)

    @magic.line_magic
    @magic.needs_local_scope
    @as_typed_and_stoppable
    @arguments.with_help(arguments.GLM_LINE)
    def stan_glm(self, line: str, local_ns: dict[str, Any] | None = None) -> Fit | Run:
        """Fit a regression from a formula. `fit.model.code` is the Stan that it wrote.

        %stan_glm FORMULA --data DF [--family F] [--link L] [--prior TERM=DISTRIBUTION] [options]

        Formulas are written as in brms. The families are gaussian, student_t, lognormal, gamma,
        weibull, beta, bernoulli, binomial, beta_binomial, ordinal, categorical, poisson,
        negative_binomial, zero_inflated_poisson, zero_inflated_negative_binomial, hurdle_poisson,
        hurdle_negative_binomial and hurdle_lognormal.

        Example::

            fit = %stan_glm y ~ floor + (1 | county) --data df --prior floor=normal(0, 1) --seed 1
        """
        from stanmagic.regression import glm

        namespace = self.core.namespace | (local_ns or {})
        with self.core.adviser.advising("stan_glm", line, namespace):
            formula, options = self._read_glm_line(line, namespace)
            display.prepare_for_report()
            fit = glm(formula, **options)
        self.core.present(fit, f"stan_glm {line}", quiet=bool(options.get("quiet")))
        if not (isinstance(fit, Run) or options.get("quiet")):
            fit.model.start_build()  # The report's tabs need it, and the fit may not have.
        return fit

    def _check_glm(self, line: str, namespace: Namespace) -> None:
        from stanmagic.regression import check_glm

        check_glm(*self._read_glm_line(line, namespace))

    def _read_glm_line(self, line: str, namespace: Namespace) -> tuple[str, dict[str, Any]]:
        """Return the formula, and the keywords for `glm`."""
        formula, rest = words.before_options(line)
        parsed = arguments.parse(rest, arguments.GLM_OPTIONS, namespace)
        if "data" not in parsed.options or parsed.words or parsed.expressions:
            raise StanError(
                "Give the formula first, then the dataframe, then any options: "
                "%stan_glm y ~ x --data df --prior x=normal(0, 1)"
            )
        options = self.core.with_defaults(parsed.options)
        priors = arguments.priors(options.pop("prior", ()))
        options["priors"] = {**(options.get("priors") or {}), **priors}
        typed = (formula, *parsed.kept_for_rerun)
        options["command"] = MagicCall(call_site.magic_targets(), "%stan_glm", typed)
        return words.unquoted(formula), options

    @magic.line_magic
    @magic.needs_local_scope
    @as_typed_and_stoppable
    @arguments.with_help(arguments.HMC_LINE)
    def stan_hmc(self, line: str, local_ns: dict[str, Any] | None = None) -> Playground:
        """Watch random-walk Metropolis, HMC and NUTS explore a density.

        %stan_hmc [--target normal|banana|funnel] [--seed N]
        %stan_hmc MODEL [SOURCE ...] [VAR=EXPR ...]    for a model with two parameters

        Example::

            %stan_hmc --target funnel
        """
        namespace = self.core.namespace | (local_ns or {})
        with self.core.adviser.advising("stan_hmc", line, namespace):
            result = self._playground(line, namespace)
        show_object(result)
        display.mark_shown(result)
        return result

    def _playground(self, line: str, namespace: Namespace) -> Playground:
        from stanmagic.reports.playground import playground

        parsed = arguments.parse(line, arguments.HMC_OPTIONS, namespace)
        if parsed.words or parsed.expressions:
            model, sources = self.core.models.take(parsed.words, namespace)
            binding: dict[str, Any] = {"expressions": parsed.expressions, "namespace": namespace}
            return playground(model, *sources, **binding, **parsed.options)
        return playground(**parsed.options)
