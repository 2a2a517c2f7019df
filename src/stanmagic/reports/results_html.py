"""LOO results, comparisons, predictions and contrasts as saved HTML."""

from collections.abc import Sequence

import pandas as pd
from markupsafe import Markup

from stanmagic.criticism.loo import Loo
from stanmagic.data.wording import plain_number
from stanmagic.reports import markup
from stanmagic.reports.summary import summary_html
from stanmagic.stats.width import percent, resolve_prob

_ROWS_SHOWN = 30


def loo_html(loo: Loo) -> Markup:
    return markup.panel(markup.banner(loo.status, f"{loo.method}: {loo.headline}", loo.verdict))


def comparison_html(table: pd.DataFrame, verdict: str) -> Markup:
    rows = [
        [name, *(f"{cell:z.1f}" if isinstance(cell, float) else cell for cell in cells)]
        for name, *cells in table.itertuples()
    ]
    return markup.panel(
        markup.line(Markup("<b>{}</b>").format(verdict)), markup.table(["", *table.columns], rows)
    )


def prediction_html(table: pd.DataFrame, messages: str) -> Markup:
    return markup.panel(summary_html(table), markup.code(messages[:2000]) if messages else "")


def frame_html(
    title: str,
    table: pd.DataFrame,
    notes: Sequence[str],
    with_index: bool = True,
    prob: float | None = None,
) -> Markup:
    headings = [
        " ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in table
    ]
    rows = [
        [
            *([name] if with_index else []),
            *(
                plain_number(cell, keep_zeros=True) if isinstance(cell, float) else cell
                for cell in cells
            ),
        ]
        for name, *cells in table.head(_ROWS_SHOWN).itertuples()
    ]
    more = (
        [f"These are the first {_ROWS_SHOWN} of {len(table):,} rows: .to_frame() has all."]
        if len(table) > _ROWS_SHOWN
        else []
    )
    width = f"From lower to upper is the {percent(resolve_prob(prob))} interval."
    return markup.panel(
        markup.line(Markup("<b>{}</b>").format(title)),
        markup.table([*([""] if with_index else []), *headings], rows),
        markup.quiet(" ".join([*more, width, *notes])),
    )
