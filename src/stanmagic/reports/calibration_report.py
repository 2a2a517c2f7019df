"""The report of a calibration."""

import re
from collections import defaultdict
from contextlib import suppress

from markupsafe import Markup

from stanmagic.calibration.result import CalibrationRecord
from stanmagic.calibration.trial_results import Failure
from stanmagic.data.wording import counted
from stanmagic.diagnostics.verdicts import brief_list
from stanmagic.plots.calibration_plots import CalibrationPlots, least_uniform
from stanmagic.plots.plot import NothingToPlot
from stanmagic.reports import markup
from stanmagic.reports.report import Report, Tab, View
from stanmagic.reports.saved import Picture, SavedOutput

_PICKED, _MOST_ROWS, _SAVED_ROWS, _CAUSES = 6, 500, 30, 5
_MEANINGS = {
    "too high": "The truth falls below the posterior more often than it should.",
    "too low": "The truth falls above the posterior more often than it should.",
    "too narrow": "The truth falls in the tails too often: the posterior is overconfident.",
    "too wide": "The truth falls in the middle too often: the posterior is vaguer than it need be.",
}
_WARNINGS = {
    "divergences": "divergences",
    "rhat": "high R-hat",
    "ess": "low ESS",
    "treedepth": "tree depth reached",
    "ebfmi": "low E-BFMI",
}


def calibration_report(result: CalibrationRecord) -> Report:
    plot, picked = CalibrationPlots(result), least_uniform(result, _PICKED)
    count = len(result.ranks)
    about = f"{result.tally} · {count:,} quantit{'y' if count == 1 else 'ies'} · seed {result.seed}"
    header = markup.banner(result.status, result.verdict, about)
    findings = _findings(result)
    ranks = {
        "ECDF difference": plot.ecdf_difference,
        "Histogram": plot.rank_histogram,
        "ECDF": plot.ecdf,
        "Coverage": plot.coverage,
        "Log gamma": plot.history,
    }
    recovery = {"Estimated against true": plot.estimates, "Z-score and shrinkage": plot.shrinkage}
    first, *others = [View(title, draw, picked=True) for title, draw in ranks.items()]
    tabs = [
        Tab("Verdict", findings, [first]),
        Tab("Ranks", views=others),
        Tab("Recovery", views=[View(title, draw, picked=True) for title, draw in recovery.items()]),
        Tab("Quantities", _quantities(result, _MOST_ROWS)),
        Tab("Sampler", _warnings_table(result), [View("ESS a second", plot.efficiency)]),
    ]

    def saved() -> SavedOutput:
        stills = []
        with suppress(NothingToPlot):
            stills.append(Picture.of(plot.ecdf_difference(picked)))
        table = markup.fold("Each quantity", _quantities(result, _SAVED_ROWS))
        return SavedOutput(markup.panel(header, findings, table), stills)

    lines = [result.verdict, about, _warnings(result), *_advice(result), *_remarks(result)]
    lines += [f"{heading} {reason}" for heading, reason in _causes(result.failures)]
    text = "\n".join(lines)
    return Report("Calibration", tabs, saved, text, header, list(result.ranks), picked)


def _marked_line(status: str, heading: str, words: str = "") -> Markup:
    return markup.line(Markup("{} <b>{}</b> {}").format(markup.mark(status), heading, words))


def _findings(result: CalibrationRecord) -> Markup:
    parts = [
        _marked_line("fail", f"{way.capitalize()}: {brief_list(names, 10)}.", _MEANINGS[way])
        for way, names in result.directions.items()
    ]
    parts += [markup.line(Markup("<i>Next:</i> {}").format(a), 1.1) for a in _advice(result)]
    for heading, reason in _causes(result.failures):
        parts += [_marked_line("warn", heading), markup.code(reason)]
    status = "warn" if any(result.warnings.values()) else "pass"
    parts.append(_marked_line(status, "Warnings.", _warnings(result)))
    return markup.joined([*parts, *map(markup.quiet, _remarks(result))])


def _warnings(result: CalibrationRecord) -> str:
    counts = result.warnings
    warnings = [f"{words} in {counts[name]:,}" for name, words in _WARNINGS.items() if counts[name]]
    if not warnings:
        return "No fit had a warning."
    return f"Out of {counted(result.n_ranked, 'fit')}: {', '.join(warnings)}."


def _advice(result: CalibrationRecord) -> list[str]:
    if not result.miscalibrated:
        return []
    advice, fits = [], result.fits
    if (fits["n_divergences"] > 0).mean() > 0.05:
        advice.append("Many fits diverged, so the sampler may be at fault. Mend that first.")
    if (fits["ess_bulk"] < result.L / 2).mean() > 0.1:
        advice.append(
            "Many fits have far fewer effective draws than were ranked, which alone can look like "
            "too narrow a posterior. Raise iter_sampling and thin_ranks together."
        )
    return [
        *advice,
        "Compare the model with the generator, prior by prior, and look for a transformed "
        "parameter that has a prior but a wrong or missing Jacobian. A right program fails by "
        "chance at most one time in twenty: more trials make a real fault plainer.",
    ]


def _remarks(result: CalibrationRecord) -> list[str]:
    constants = brief_list(result.constants, 20)
    return [*result.notes, *([f"Left out as constant: {constants}."] if constants else [])]


def _causes(failures: list[Failure]) -> list[tuple[str, str]]:
    """Return the commonest reasons for failure, each after a heading that names its trials."""
    alike = defaultdict(list)
    for failure in failures:
        alike[re.sub(r"-?\d[\d.e+-]*", "", failure.reason)].append(failure)
    causes = []
    for group in sorted(alike.values(), key=len, reverse=True)[:_CAUSES]:
        which = brief_list([str(failure.trial) for failure in group], 8)
        causes.append(
            (f"Trial{'s' if len(group) > 1 else ''} {which} did not finish.", group[0].reason)
        )
    return causes


def _quantities(result: CalibrationRecord, most: int) -> Markup:
    table = result.summary()
    rows = [
        [
            Markup("{} {}").format(markup.mark("fail" if problem else "pass"), name),
            problem,
            f"{n:,}",
            f"{log_gamma:z.1f}",
            f"{threshold:z.1f}",
            *(f"{median:z.2f}" for median in medians),
        ]
        for name, n, log_gamma, threshold, problem, *medians in table.loc[
            least_uniform(result, most)
        ].itertuples()
    ]
    header = ["", "posterior", "trials", "log gamma", "threshold", "median z", "median shrinkage"]
    note = "A quantity fails when its log gamma is under the threshold."
    if len(rows) < len(table):
        note += f" These are the {len(rows)} least uniform; .summary() has all {len(table):,}."
    return markup.table(header, rows, text_columns=2) + markup.quiet(note)


def _warnings_table(result: CalibrationRecord) -> Markup:
    counts, ranked = result.warnings, max(1, result.n_ranked)
    rows = [
        [words, f"{counts[name]:,}", f"{counts[name] / ranked:.1%}"]
        for name, words in _WARNINGS.items()
    ]
    return markup.table(["Warning", "fits", "share"], rows)
