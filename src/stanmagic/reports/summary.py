"""The summary table in words and digits that do not overstate what is known."""

import math
from collections.abc import Collection

import pandas as pd
from markupsafe import Markup

from stanmagic.data.wording import counted, plain_number
from stanmagic.draws.intervals import quantile_columns
from stanmagic.reports import markup
from stanmagic.stats.width import percent

SHOWN, SAVED = 15, 200  # Rows in view, and in the notebook at all.
_HEADINGS = {
    "q50": "median",
    "mcse_mean": "MCSE",
    "ess_bulk": "bulk ESS",
    "ess_tail": "tail ESS",
    "r_hat": "R-hat",
}


def rounded(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table as text. A row has as many decimals as give its sd three digits."""
    columns = list(table.columns)
    rows = [
        [_cell(column, value, sd) for column, value in zip(columns, row, strict=True)]
        for row, sd in zip(table.to_numpy().tolist(), table["sd"], strict=True)
    ]
    return pd.DataFrame(rows, index=table.index, columns=table.columns)


def _cell(column: str, value: float, sd: float) -> str:
    if math.isnan(value):
        return "NaN" if column == "mean" else ""
    if math.isinf(value):
        return str(value)
    if column == "r_hat":
        return f"{value:.3f}"
    if column.startswith("ess"):
        return f"{int(value):,}"
    if not 0 < sd < math.inf:
        return plain_number(value, 6)
    decimals = max(0, 2 - math.floor(math.log10(sd)))
    if column == "mcse_mean":
        return plain_number(value, 2)
    if decimals > 6 or sd >= 1e9:
        digits = 3 + max(0, math.floor(math.log10(abs(value) / sd))) if value else 1
        return f"{value:.{digits}g}"
    return f"{value:z.{decimals}f}"


def without_empty_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table without the columns that the method leaves empty."""
    low, _, high = quantile_columns(table)
    if table["sd"].isna().all() and table["mean"].notna().any() and table[low].equals(table[high]):
        return table[["mean", "sd"]]
    return table.loc[:, table.notna().any() | table.columns.isin(["mean", "sd"])]


def interval_note(table: pd.DataFrame) -> str:
    """Return a sentence on the interval, as a column headed 95% is easily taken for its width."""
    levels = list(quantile_columns(without_empty_columns(table)).values())
    if len(levels) < 3:
        return ""
    low, _, high = levels
    return f"From {percent(low)} to {percent(high)} is the {percent(high - low)} interval."


def leading_rows(table: pd.DataFrame, limit: int, flagged: Collection[str] = ()) -> pd.DataFrame:
    """Return up to `limit` rows, in order, shared among the variables so that a long one hides
    none.
    """
    if len(table) <= limit:
        return table
    variable = table.index.str.partition("[").get_level_values(0)
    place = table.groupby(variable).cumcount().reset_index(drop=True).astype(float)
    place[table.index.isin(list(flagged)) & (place > 0)] = 0.5  # After each variable's first.
    return table.iloc[place.sort_values(kind="stable").index[:limit].sort_values()]


def summary_html(table: pd.DataFrame, flagged: frozenset[str] = frozenset()) -> Markup:
    if table.empty:
        return Markup()
    parts = [_table(leading_rows(without_empty_columns(table), SHOWN, flagged), flagged)]
    if note := interval_note(table):
        parts.append(markup.quiet(note))
    if len(table) > SHOWN:
        title = f"All {len(table):,} rows"
        if len(table) > SAVED:
            title = f"{SAVED} of the {len(table):,} rows (fit.summary() has them all)"
        saved = leading_rows(without_empty_columns(table), SAVED, flagged)
        parts.append(markup.fold(title, _table(saved, flagged)))
    return markup.joined(parts)


def _table(table: pd.DataFrame, flagged: frozenset[str]) -> Markup:
    text = with_headings(table)
    rows = [
        [Markup("{} {}").format(name, markup.mark("warn")) if name in flagged else name, *cells]
        for name, *cells in text.itertuples()
    ]
    return markup.table(["", *text.columns], rows)


def summary_text(table: pd.DataFrame) -> str:
    if table.empty:
        return ""
    text = with_headings(leading_rows(without_empty_columns(table), 2 * SHOWN)).to_string()
    left_out = len(table) - 2 * SHOWN
    if left_out > 0:
        text += f"\n... and {counted(left_out, 'more row')} in fit.summary()"
    return f"{text}\n{interval_note(table)}".rstrip()


def with_headings(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table as text, under the headings that users see."""
    if list(table.columns) == ["mean", "sd"] and table["sd"].isna().all():
        return rounded(table)[["mean"]].rename(columns={"mean": "estimate"})
    ends = {name: percent(level) for name, level in quantile_columns(table).items()}
    return rounded(table).rename(columns=ends | _HEADINGS)
