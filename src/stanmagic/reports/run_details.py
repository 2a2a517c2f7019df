"""The HTML of the Sampler and Data tabs."""

import itertools
import reprlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from markupsafe import Markup

from stanmagic.data.gaps import with_gaps_back
from stanmagic.data.wording import counted, plain_number
from stanmagic.draws.samples import Samples
from stanmagic.fit_record import FitRecord
from stanmagic.reports import markup
from stanmagic.reports.fit_overview import bindings_html
from stanmagic.stats import convergence

_VALUES_SHOWN, _LABELS_SHOWN, _BINDINGS_NAMED = 8, 10_000, 12
# For each column: the sampler's name for the statistic, and how a chain's draws become one cell.
_BY_CHAIN: dict[str, tuple[str, Callable[[Any], str]]] = {
    "divergences": ("diverging", lambda row: f"{int(row.sum()):,}"),
    "step size": ("step_size", lambda row: f"{row.mean():.3g}"),
    "mean acceptance": ("acceptance_rate", lambda row: f"{row.mean():.2f}"),
    "steps a draw": ("n_steps", lambda row: f"{row.mean():,.1f}"),
    "deepest tree": ("tree_depth", lambda row: f"{row.max():.0f}"),
    "E-BFMI": ("energy", lambda row: f"{convergence.ebfmi(row[None])[0]:.2f}"),
}


def sampler_html(samples: Samples) -> Markup:
    columns = {
        title: [describe(row) for row in values]
        for title, (name, describe) in _BY_CHAIN.items()
        if (values := samples.stat(name)) is not None and values.shape[1] >= convergence.MIN_DRAWS
    }
    if not (columns and samples.is_markov):
        return Markup()
    return markup.table(["chain", *columns], zip(itertools.count(1), *columns.values()))


def origins_html(fit: FitRecord) -> Markup:
    """Return one line on where the data came from, since a wrong binding passes every check."""
    if formula := fit.data.encoder.formula:
        return markup.quiet(f"Formula: {formula.text}, on {fit.data.values['N']:,} rows")
    bindings = fit.data.bindings
    template = Markup("<b>{}</b> ← {}")
    named = [
        template.format(binding.name, binding.origin) for binding in bindings[:_BINDINGS_NAMED]
    ]
    more = ["the Data tab has more"] if len(bindings) > _BINDINGS_NAMED else []
    return markup.quiet("Data: " + Markup(" · ").join([*named, *more])) if named else Markup()


def data_html(fit: FitRecord | None, samples: Samples) -> Markup:
    if fit is None:
        observed = {name: array.values for name, array in samples.group("observed_data").items()}
        return _values_html(observed) if observed else markup.why("These draws came without data.")
    if not fit.data.bindings:
        return markup.why("This program takes no data.")
    values = with_gaps_back(fit.data).values
    parts = [markup.heading("Where it came from"), bindings_html(fit.data), _values_html(values)]
    for size, labels in fit.data.labels.items():
        coded = [f"{at} = {label}" for at, label in enumerate(labels[:_LABELS_SHOWN], 1)]
        rest = " … fit.data.labels has the rest." if len(labels) > _LABELS_SHOWN else ""
        text = " · ".join(coded) + rest
        title = f"The {counted(len(labels), 'label')} of {size}"
        parts.append(markup.fold(title, markup.quiet(text)))
    return markup.joined(parts)


def _values_html(values: Mapping[str, Any]) -> Markup:
    rows = [[name, *_glimpse(value)] for name, value in values.items()]
    table = markup.table(["Variable", "First values", "lowest", "mean", "highest"], rows, 2)
    return markup.heading("Values") + table


def _glimpse(value: Any) -> list[str]:
    """Return the first few values, then the lowest, the mean and the highest."""
    if isinstance(value, tuple | dict | list):
        return [reprlib.repr(value), "", "", ""]
    flat = np.ravel(value)
    first = ", ".join(map(_number, flat[:_VALUES_SHOWN].tolist())) + (
        " …" if len(flat) > _VALUES_SHOWN else ""
    )
    if len(flat) < 2 or flat.dtype.kind not in "biuf":
        return [first, "", "", ""]
    with np.errstate(all="ignore"):
        return [
            first,
            *(_number(statistic.item()) for statistic in (flat.min(), flat.mean(), flat.max())),
        ]


def _number(value: object) -> str:
    if isinstance(value, float):
        return plain_number(value)
    return f"{value:.4g}" if isinstance(value, complex) else str(value)
