"""A methods paragraph in Markdown. Every figure in it comes from the fit."""

from collections.abc import Iterator

import numpy as np

from stanmagic.data.wording import counted, joined
from stanmagic.engine import SIMULATE, Settings
from stanmagic.errors import StanError
from stanmagic.fit_record import FitRecord
from stanmagic.markdown_text import code, plain
from stanmagic.reports.exportable_html import markdown_html
from stanmagic.reports.write_up.model_sentences import model_sentences

_REFERENCES = {
    "Carpenter et al. 2017": "Carpenter, B. et al. (2017). Stan: A probabilistic programming "
    "language. *Journal of Statistical Software* 76(1).",
    "Hoffman and Gelman 2014": "Hoffman, M. D. and Gelman, A. (2014). The No-U-Turn sampler: "
    "Adaptively setting path lengths in Hamiltonian Monte Carlo. *Journal of Machine Learning "
    "Research* 15, 1593\N{EN DASH}1623.",
    "Kucukelbir et al. 2017": "Kucukelbir, A. et al. (2017). Automatic differentiation variational "
    "inference. *Journal of Machine Learning Research* 18(14), 1\N{EN DASH}45.",
    "Vehtari et al. 2021": "Vehtari, A. et al. (2021). Rank-normalization, folding, and "
    "localization: An improved R-hat for assessing convergence of MCMC. *Bayesian Analysis* 16(2), "
    "667\N{EN DASH}718.",
    "Zhang et al. 2022": "Zhang, L. et al. (2022). Pathfinder: Parallel quasi-Newton variational "
    "inference. *Journal of Machine Learning Research* 23(306), 1\N{EN DASH}49.",
}


class MethodsParagraph(str):
    """Markdown, which a notebook shows as formatted text."""

    def _repr_html_(self) -> str:
        return markdown_html(self)  # JupyterLab's export would print Markdown's <p> as text.

    def _repr_markdown_(self) -> str:
        return str(self)

    def __repr__(self) -> str:
        return str(self)


def methods_paragraph(fit: FitRecord) -> MethodsParagraph:
    """Do the work of `Fit.methods`."""
    if fit.settings.method == SIMULATE and not fit.run.origin.prior_only:
        raise StanError("This program has no parameters, so there is no fit to describe.")
    writer = _InferenceWriter(fit)
    paragraph = " ".join([*model_sentences(fit), *writer.method(), *writer.checks()])
    references = [f"- {_REFERENCES[key]}" for key in sorted(writer.cited)]
    return MethodsParagraph("\n".join([paragraph, "", *references]))


class _InferenceWriter:
    """Writes how the draws were made and checked, and notes which works it cites."""

    def __init__(self, fit: FitRecord) -> None:
        self._fit, self.cited = fit, set[str]()

    def _cite(self, key: str) -> str:
        self.cited.add(key)
        return f"({key})"

    def method(self) -> Iterator[str]:
        fit, run = self._fit, self._fit.run
        stan = f"CmdStan {plain(run.cmdstan_version)}" if run.cmdstan_version else "CmdStan"
        ours = f"stanmagic {plain(run.stanmagic_version or '')}".rstrip()
        yield f"{self._draws()}."
        cited = self._cite("Carpenter et al. 2017")
        yield f"We used {stan} {cited} through {ours}, with seed {fit.seed}."
        if run.origin.mended:
            yield f"An earlier fit did not pass its checks. {plain(run.origin.mended)}"

    def _draws(self) -> str:
        settings, (chains, draws) = self._fit.settings, self._fit.samples.shape
        total = counted(chains * draws, "draw")
        target = "prior" if self._fit.samples.is_prior else "posterior"
        match settings.method:
            case "optimize":
                scale = " on the unconstrained scale" if settings.jacobian else ""
                return (
                    f"We found the {target}'s mode{scale} by optimisation, which gives no intervals"
                )
            case "laplace":
                return f"We took {total} from a Laplace approximation to the {target}"
            case "advi":
                cited = self._cite("Kucukelbir et al. 2017")
                form = "full-rank" if settings.algorithm == "fullrank" else "mean-field"
                return f"We took {total} from a {form} variational approximation {cited}"
            case "pathfinder":
                return f"We took {total} from Pathfinder {self._cite('Zhang et al. 2022')}"
            case "hmc":
                sampler = (
                    f"Hamiltonian Monte Carlo, with an integration time of {settings.int_time:g}"
                )
            case "nuts":
                sampler = f"the No-U-Turn sampler {self._cite('Hoffman and Gelman 2014')}"
            case _:
                return f"We took {total}, each independent of the others"
        warmup = self._fit.run.warmup
        n_warmup = warmup.iterations if warmup else settings.iter_warmup
        whose = "stanmagic's" if warmup and warmup.is_ours else "Stan's"
        return (
            f"We ran {counted(chains, 'chain')} of {sampler}, and kept {counted(draws, 'draw')} "
            f"per chain, after {counted(n_warmup, 'iteration')} of {whose} warmup"
            f"{_tuning(settings)}"
        )

    def checks(self) -> Iterator[str]:
        fit, checks, samples = self._fit, self._fit.checks, self._fit.samples
        if checks["divergences"].status != "skipped":
            count = int(samples.diverging.sum())
            yield f"{count:,} of the draws diverged." if count else "No transition diverged."
        figures, is_made = [], {name: checks[name].status != "skipped" for name in ("rhat", "ess")}
        if any(is_made.values()):
            table = samples.summary(samples.select(omit=fit.omit))
            if is_made["rhat"]:
                figures.append(f"the highest R-hat was {table['r_hat'].max():.3f}")
            if is_made["ess"]:
                least = np.floor(table[["ess_bulk", "ess_tail"]].min().min())
                figures.append(f"the lowest effective sample size, bulk or tail, was {least:,.0f}")
            scope = "Apart from the variables that we omitted" if fit.omit else "Over all variables"
            yield f"{scope}, {joined(figures)} {self._cite('Vehtari et al. 2021')}."
        for check in checks.values():
            if check.is_trouble:
                result = "failed" if check.status == "fail" else "gave a warning"
                worst = f", worst for {joined([*map(code, check.elements)])}" * bool(check.elements)
                yield f'**The check "{check.title}" {result}**{worst}.'
            elif check.leaves_doubt or (samples.is_markov and not is_made.get(check.name, True)):
                yield f'The check "{check.title}" could not be made.'


def _tuning(settings: Settings) -> str:
    """Return the settings that a reader would need, where they are not Stan's defaults."""
    usual = Settings(settings.seed)
    words = {
        "thin": f"thinned by {settings.thin}",
        "adapt_delta": f"a target acceptance rate of {settings.adapt_delta:g}",
        "max_treedepth": f"a maximum tree depth of {settings.max_treedepth}",
    }
    changed = [text for key, text in words.items() if getattr(settings, key) != getattr(usual, key)]
    return f" ({'; '.join(changed)})" if changed else ""
