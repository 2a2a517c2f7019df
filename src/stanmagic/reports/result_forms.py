"""Chooses the HTML, plot or file for each type of result."""

from os import PathLike
from pathlib import Path

from stanmagic.criticism.loo import Loo
from stanmagic.diagnostics.verdicts import Checks
from stanmagic.diagrams.diagram import Diagram
from stanmagic.effects.effect_results import Contrast, Effect
from stanmagic.equations.equations_result import Equations
from stanmagic.plots.effect_plots import effect_plot
from stanmagic.plots.fan_chart import fan_chart
from stanmagic.plots.plot import Plot
from stanmagic.prediction.average_result import Average
from stanmagic.prediction.expectation_result import Expectation
from stanmagic.prediction.forecast_result import Forecast
from stanmagic.prediction.hypotheses import Hypotheses
from stanmagic.prediction.prediction_result import Prediction
from stanmagic.reports import markup
from stanmagic.reports.checklist import checklist_html
from stanmagic.reports.pictures import plot_report, save_diagram, save_plot
from stanmagic.reports.results_html import frame_html, loo_html, prediction_html
from stanmagic.reports.write_up.equations_html import equations_html


def html_of(result: object) -> str:
    match result:
        case Checks():
            return checklist_html(result)
        case Loo():
            return loo_html(result)
        case Prediction() if result.is_one_column:
            return frame_html(f"Predicted {result.title}", result.to_frame(), result.notes)
        case Prediction():
            return prediction_html(result.summary(), result.messages)
        case Expectation():
            return frame_html(result.title, result.to_frame(), result.messages.splitlines())
        case Contrast() | Average():
            return frame_html(
                str(result.draws.name), result.to_frame(), result.notes, False, result.prob
            )
        case Hypotheses():
            return frame_html("Hypotheses", result, result.notes, prob=result.attrs["prob"])
        case Equations():
            return markup.panel(equations_html(result))
        case Plot():
            return plot_report(result).saved_html()
    raise TypeError(f"A {type(result).__name__} has no HTML.")


def plot_for(result: object, prob: float | None) -> Plot:
    if isinstance(result, Forecast):
        return fan_chart(result, prob)
    if not isinstance(result, Effect):
        raise TypeError(f"A {type(result).__name__} has no plot.")
    return effect_plot(result, prob)


def save_file(result: object, path: str | PathLike[str]) -> Path:
    if isinstance(result, Diagram):
        return save_diagram(result, path)
    if not isinstance(result, Plot):
        raise TypeError(f"A {type(result).__name__} has no file.")
    return save_plot(result, path)
