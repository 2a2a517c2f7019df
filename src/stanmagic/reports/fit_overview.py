"""A fit as plain HTML and as text. This is what a saved notebook keeps."""

import pandas as pd
from markupsafe import Markup

from stanmagic.data import BoundData
from stanmagic.data.wording import counted
from stanmagic.diagnostics.rerun import option_as_typed
from stanmagic.diagnostics.thresholds import ESS_PER_CHAIN, RHAT
from stanmagic.diagnostics.verdicts import Checks
from stanmagic.engine import METHODS, SIMULATE, Complaint
from stanmagic.fit_record import FitRecord
from stanmagic.reports import markup
from stanmagic.reports.checklist import checklist
from stanmagic.reports.summary import summary_html, summary_text
from stanmagic.runtime import progress

_PRINTED_SHOWN = 2_000
_PRIORS_IN_VIEW = 10
_STAGES = {
    "start": "looking for a starting point",
    "warmup": "during warmup",
    "sampling": "during sampling",
    "output": "in generated quantities",
}


def fit_html(fit: FitRecord, table: pd.DataFrame | None = None) -> Markup:
    table = fit.summary() if table is None else table
    return markup.panel(
        checklist(fit.checks, run_line(fit)),
        notes_html(fit),
        summary_html(table, flagged_rows(fit.checks, table, fit.samples.shape[0])),
        markup.fold("Data given to Stan", bindings_html(fit.data), opened=not fit.priors)
        if fit.data.bindings
        else "",
        messages_html(fit),
    )


def fit_text(fit: FitRecord, table: pd.DataFrame | None = None) -> str:
    bindings = [
        f"  {binding.name}: {binding.origin}; {_shape(binding.shape)}. {binding.coding}".rstrip()
        for binding in fit.data.bindings
    ]
    parts = [
        "\n".join([repr(fit.checks), run_line(fit), *notes(fit)]),
        summary_text(fit.summary() if table is None else table),
        "\n".join(f"Prior for {name}: {prior}" for name, prior in _prior_rows(fit)),
        "\n".join(["Data given to Stan:", *bindings]) if bindings else "",
    ]
    return "\n\n".join(filter(None, parts))


def flagged_rows(checks: Checks, table: pd.DataFrame, chains: int) -> frozenset[str]:
    """Return the names of all the rows that miss a threshold. A check names only its worst few."""
    misses = table[["ess_bulk", "ess_tail"]].min(axis=1) < ESS_PER_CHAIN * chains
    named = (name for check in checks.values() for name in check.elements)
    return frozenset([*table.index[misses | (table["r_hat"] > RHAT)], *named])


def notes_html(fit: FitRecord) -> Markup:
    lines = [markup.line(markup.mark("warn") + f" {note}") for note in notes(fit)]
    if fit.priors:
        priors = markup.table(["Result", "Prior"], _prior_rows(fit), text_columns=2)
        lines.append(markup.fold("Priors", priors, opened=len(fit.priors) <= _PRIORS_IN_VIEW))
    return markup.joined(lines)


def _prior_rows(fit: FitRecord) -> list[tuple[str, str]]:
    centred = fit.data.encoder.formula.at_the_means if fit.data.encoder.formula else {}
    names = {name: f"{name}, at the predictors' means" for name in centred}
    return [(names.get(name, name), prior) for name, prior in fit.priors.items()]


def run_line(fit: FitRecord) -> str:
    """Return one line on how the draws were made."""
    settings = fit.settings
    chains, draws = fit.samples.shape
    if settings.method == SIMULATE:
        what = counted(chains * draws, "simulation")
    elif settings.has_chains:
        what = (
            f"{METHODS[settings.method]}, {counted(chains, 'chain')} of {counted(draws, 'draw')} "
            f"after {_warmup_words(fit)}"
        )
    else:
        what = METHODS[settings.method] + (f", {draws:,} draws" if draws > 1 else "")
    took = "reused from the cache" if fit.from_cache else progress.duration(fit.log.seconds)
    return f"{what[0].upper()}{what[1:]} · seed {fit.seed} · {took}"


def _warmup_words(fit: FitRecord) -> str:
    """Return how long the warmup was and, where the choice was ours, which metric it chose."""
    warmup = fit.run.warmup
    if warmup is None or fit.settings.metric != "auto":
        return f"{fit.settings.iter_warmup:,} warmup"
    whose = "" if warmup.is_ours else "Stan's own "
    return f"{warmup.iterations:,} warmup ({whose}{warmup.form} metric)"


def notes(fit: FitRecord) -> list[str]:
    """Return what the reader must know even when every check passes."""
    lines = [*fit.data.notes, *filter(None, [fit.run.origin.mended])]
    if fit.settings.preset == "quick":
        full = option_as_typed(fit.samples, "preset", "full")
        lines.append(f"This was only a quick fit. Run it with {full} before you report it.")
    select = fit.samples.select
    if fit.omit and (omitted := len(select().names) - len(select(omit=fit.omit).names)):
        lines.append(f"--omit left {omitted:,} of the elements out of the checks and the table.")
    return lines


def bindings_html(data: BoundData) -> Markup:
    rows = [
        [Markup('<span title="{}">{}</span>').format(binding.declared, binding.name), *rest]
        for binding in data.bindings
        for rest in [(binding.origin, _shape(binding.shape), binding.coding)]
    ]
    return markup.table(["Variable", "From", "Shape", "Coding"], rows, text_columns=4)


def messages_html(fit: FitRecord) -> Markup:
    parts = []
    if printed := fit.log.printed:
        more = "\n... fit.messages has more" if len(printed) > _PRINTED_SHOWN else ""
        parts.append(markup.fold("What Stan printed", markup.code(printed[:_PRINTED_SHOWN] + more)))
    if complaints := fit.log.complaints:
        rows = [_complaint_row(complaint) for complaint in complaints]
        table = markup.table(["Where", "When", "Stan's reason", "Times"], rows, text_columns=3)
        count = sum(complaint.count for complaint in complaints)
        title = f"Notes from Stan ({count:,})"
        if all(complaint.stage in ("start", "warmup") for complaint in complaints):
            title = f"Stan set aside {counted(count, 'trial value')} while tuning, which is normal"
        parts.append(markup.fold(title, table))
    return markup.joined(parts)


def _complaint_row(complaint: Complaint) -> list[str]:
    where = str(complaint.location or "")
    return [where, _STAGES.get(complaint.stage, ""), complaint.reason, f"{complaint.count:,}"]


def _shape(shape: tuple[int, ...]) -> str:
    return " × ".join(f"{size:,}" for size in shape) or "one value"
