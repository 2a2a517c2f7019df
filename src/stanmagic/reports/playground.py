"""Three samplers side by side, animated in the browser. A saved notebook keeps a picture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import anywidget
import traitlets
from markupsafe import Markup

from stanmagic import options
from stanmagic.checked_model import CheckedModel, Names
from stanmagic.errors import StanError, did_you_mean
from stanmagic.landscapes import BUILT_IN, Landscape, of_model
from stanmagic.plots.axis_ticks import AxisRange
from stanmagic.plots.marks import Axis
from stanmagic.plots.trajectories import trajectories
from stanmagic.presentation import Displayed
from stanmagic.reports import page
from stanmagic.reports.saved import Picture, SavedOutput


class PlaygroundWidget(anywidget.AnyWidget):
    _esm = page.bundle("playground")
    targets = traitlets.List[Any]().tag(sync=True)
    seed = traitlets.Int().tag(sync=True)
    saved_class = traitlets.Unicode().tag(sync=True)


@dataclass(frozen=True, eq=False, repr=False)
class Playground(Displayed):
    landscapes: tuple[Landscape, ...]  # It opens on the first.
    seed: int

    def widget(self, saved_class: str) -> PlaygroundWidget:
        targets = [each.as_json() | {"ticks": _ticks(each)} for each in self.landscapes]
        return PlaygroundWidget(targets=targets, seed=self.seed, saved_class=saved_class)

    def __repr__(self) -> str:
        return f"Random-walk Metropolis, HMC and NUTS on {self.landscapes[0].title}."

    def saved(self) -> SavedOutput:
        return SavedOutput(Markup(), [Picture.of(trajectories(self.landscapes[0], self.seed))])

    def _repr_html_(self) -> str:
        return self.saved().as_one_page


def _ticks(landscape: Landscape) -> list[list[tuple[float, str]]]:
    """Return the round values along each axis, with their labels."""
    ends = zip(landscape.low, landscape.high, strict=True)
    return [list(AxisRange(Axis(), low, high).ticks(4).items()) for low, high in ends]


@options.takes(
    options.PLAYGROUND, model="A Model with two parameters. Leave it out to use `target`."
)
def playground(
    model: CheckedModel | None = None,
    *sources: object,
    target: str | None = None,
    seed: int = 1,
    data: object = None,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    levels: Names = None,
    groups: Names = None,
    drop_missing: bool = False,
    allow_nonfinite: Names = (),
    expressions: Mapping[str, str] | None = None,
    namespace: Mapping[str, object] | None = None,
) -> Playground:
    """Animate random-walk Metropolis, HMC and NUTS on a density in two dimensions.

    Returns
    -------
    Playground
        A notebook shows the animation.

    Examples
    --------
    >>> stanmagic.playground(target="funnel")
    """
    binding = options.given_options(options.BINDING, locals())
    if not isinstance(seed, int) or not 0 <= seed < 2**32:
        raise StanError(f"seed is {seed!r}, but must be a whole number from 0 to {2**32 - 1:,}.")
    if model is not None and (target or not isinstance(model, CheckedModel)):
        raise StanError(
            'Give either a Stan model and its data, or a target such as target="funnel".'
        )
    if model is not None:
        model = model.current()
        first = of_model(model, model.bind(*sources, **binding).values, seed)
    elif (name := target or "normal") in BUILT_IN:
        first = BUILT_IN[name]
    else:
        raise StanError(f"The targets are {', '.join(BUILT_IN)}.{did_you_mean(name, BUILT_IN)}")
    return Playground(
        (first, *(landscape for landscape in BUILT_IN.values() if landscape is not first)), seed
    )
