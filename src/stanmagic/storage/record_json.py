"""Converts all of a fit but its draws to and from one JSON document, with arrays beside it."""

import io
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, fields
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from stanmagic.checked_model import CheckedModel
from stanmagic.data import Binding, BoundData, encoder, formula_record, readings
from stanmagic.data.labels import row_names
from stanmagic.data.user_rows import UserRows
from stanmagic.derived.derived_cache import DerivedCache
from stanmagic.derived.verification import Agreement, Coverage, DensityCheck
from stanmagic.draws.run_attributes import read_run_info
from stanmagic.engine import ChainTuning, Complaint, RunLog, Settings
from stanmagic.fit_record import FitRecord
from stanmagic.lang import Location, Program, read_program
from stanmagic.storage.migration import (
    encoder_from_format_1,
    with_one_step_names,
    without_stale_check,
)
from stanmagic.storage.old_formulas import OldFormula, with_todays_formula
from stanmagic.storage.tagged_json import TaggedRecords
from stanmagic.transforms.imputing.imputable import Gaps

_ENCODER = TaggedRecords(
    {
        "encoder": encoder.Encoder,
        "recipe": encoder.Recipe,
        "ragged": encoder.Ragged,
        "gaps": Gaps,
        "formula record": formula_record.FormulaRecord,
        "result prior": formula_record.ResultPrior,
        "prior": formula_record.PriorChoice,
        "group variables": formula_record.GroupVariables,
        "formula": OldFormula,
        "fitted column": encoder.FittedColumn,
        "columns": readings.Columns,
        "computed": readings.Computed,
        "input": readings.Input,
        "unrepeatable": readings.Unrepeatable,
        "terms": readings.Terms,
        "numbers": readings.Numbers,
        "labels": readings.Labels,
        "curves": readings.Curves,
        "ranks": readings.Ranks,
    }
)
# The key in the file for each field of Coverage.
_COVERAGE_KEYS = {field.name: field.name for field in fields(Coverage)} | {"modelled": "seen"}


def pack_record(fit: FitRecord) -> xr.Dataset:
    """Return the file's `stanmagic` group."""
    arrays: dict[str, Any] = {}
    program, check = fit.model.program, fit.derived_cache.check
    document = {
        "program": {
            "source": program.source,
            "first_line": program.first_line,
            "included": dict(program.included),
        },
        "threads": fit.model.threads,
        "regression": _packed_regression(fit.model),
        "data": pack_data(fit.data, arrays),
        "settings": asdict(fit.settings),
        # These two are kept in sample_stats, where any reader of this format allows them.
        "log": {
            name: part for name, part in asdict(fit.log).items() if name not in ("shape", "warmup")
        },
        "tunings": _packed_tunings(fit.tunings, arrays),
        "omit": _packed_omit(fit.omit),
        "survey": check and _packed_check(check, arrays),
    }
    arrays["record"] = np.frombuffer(json.dumps(document).encode(), dtype=np.uint8)
    return xr.Dataset({name: (f"{name}_index", values) for name, values in arrays.items()})


def unpack_record(stored: xr.Dataset, draws: xr.DataTree) -> FitRecord:
    """Return the fit, in today's form, from the `stanmagic` group of a file in any format."""
    document = json.loads(stored["record"].values.tobytes())
    complaints = tuple(
        Complaint(**entry | {"location": entry["location"] and Location(**entry["location"])})
        for entry in document["log"]["complaints"]
    )
    saved = document["program"]
    # With included=None, or with include_paths, an #include would be read from this disk.
    included = dict(saved["included"] or {})
    program = read_program(saved["source"], first_line=saved["first_line"], included=included)
    run, tunings = read_run_info(draws), document.get("tunings", ())
    data = _unpacked_data(document["data"], stored, program)
    model = CheckedModel.unchecked(program, document["threads"]).for_data(data)
    check = without_stale_check(_unpacked_check(document.get("survey"), stored), model.program)
    if document.get("regression"):
        from stanmagic.storage.regression_json import with_saved_regression

        model = with_saved_regression(model, document["regression"])
        tunings = tunings if model.regression else ()  # They are those of its faster program.
    return FitRecord(
        tree=with_one_step_names(draws, program),
        model=model,
        data=data,
        settings=Settings(**document["settings"]),
        log=RunLog(**document["log"] | {"complaints": complaints, "warmup": run.warmup}),
        run=run,
        tunings=tuple(
            ChainTuning(_unpacked(inverse_metric, stored), *rest)
            for inverse_metric, *rest in tunings
        ),
        omit=tuple(
            entry if isinstance(entry, str) else re.compile(*entry) for entry in document["omit"]
        ),
        derived_cache=DerivedCache(check, is_from_file=True),
    )


def _packed_regression(model: CheckedModel) -> Any:
    if model.regression is None:
        return None
    from stanmagic.storage.regression_json import RECORDS  # Formulas are slow to import.

    return RECORDS.pack(model.regression)


def _packed_tunings(tunings: Sequence[ChainTuning], arrays: dict[str, Any]) -> list[Any]:
    """Return each chain's tuning. A metric that they share is stored once."""
    distinct = {id(tuning.inverse_metric): tuning.inverse_metric for tuning in tunings}
    packed = {key: _packed(inverse_metric, arrays) for key, inverse_metric in distinct.items()}
    return [
        [packed[id(tuning.inverse_metric)], tuning.step_size, tuning.position] for tuning in tunings
    ]


def _packed_check(check: DensityCheck, arrays: dict[str, Any]) -> dict[str, Any]:
    outcomes = {
        name: {
            key: _packed(getattr(coverage, part), arrays) for part, key in _COVERAGE_KEYS.items()
        }
        for name, coverage in check.outcomes.items()
    }
    return {
        "outcomes": outcomes,
        "sum_failure": check.sum_failure,
        "agreements": check.agreements,
        "first": check.lowest_integer,
    }


def _unpacked_check(packed: dict[str, Any] | None, stored: xr.Dataset) -> DensityCheck | None:
    if packed is None:
        return None
    fields_by_key = {key: part for part, key in _COVERAGE_KEYS.items()}
    outcomes = {
        name: Coverage(
            **{fields_by_key[key]: _unpacked(value, stored) for key, value in saved.items()}
        )
        for name, saved in packed["outcomes"].items()
    }
    agreements = {
        name: Agreement(kind, tuple(covered), example)
        for name, (kind, covered, example) in packed["agreements"].items()
    }
    return DensityCheck(outcomes, packed["sum_failure"], agreements, packed["first"])


def _packed_omit(omit: Any) -> list[Any]:
    listed = [omit] if isinstance(omit, str | re.Pattern) else omit or ()
    return [
        pattern if isinstance(pattern, str) else [pattern.pattern, pattern.flags]
        for pattern in listed
    ]


def pack_data(data: BoundData, arrays: dict[str, Any]) -> dict[str, Any]:
    return {
        "values": {name: _packed(value, arrays) for name, value in data.values.items()},
        "labels": data.labels,
        "rows": data.rows,
        "bindings": [asdict(binding) for binding in data.bindings],
        "notes": data.notes,
        "encoder": _ENCODER.pack(data.encoder),
        "indexes": {size: _packed_index(index) for size, index in data.indexes.items()},
        "user_rows": [_packed_rows(rows, arrays) for rows in data.user_rows],
        "n_dropped": data.n_dropped,
    }


def _unpacked_data(packed: dict[str, Any], stored: xr.Dataset, program: Program) -> BoundData:
    values = {name: _unpacked(value, stored) for name, value in packed["values"].items()}
    if "encoder" in packed:
        saved_encoder = _ENCODER.unpack(packed["encoder"])
    else:
        saved_encoder = encoder_from_format_1(packed, values, program)
    if isinstance(saved_encoder.formula, OldFormula):
        saved_encoder = with_todays_formula(saved_encoder, saved_encoder.formula, values, program)
    return BoundData(
        values=values,
        labels=packed["labels"],
        rows=packed["rows"],
        bindings=tuple(
            Binding(**row | {"shape": tuple(row["shape"])}) for row in packed["bindings"]
        ),
        notes=tuple(packed["notes"]),
        encoder=saved_encoder,
        indexes={
            size: _unpacked_index(entry)
            for size, entry in packed.get("indexes", {}).items()
            if entry
        },
        user_rows=tuple(_unpacked_rows(rows, stored) for rows in packed.get("user_rows", ())),
        n_dropped=packed.get("n_dropped"),
    )


def _packed_rows(rows: UserRows, arrays: dict[str, Any]) -> dict[str, Any]:
    is_plain = rows.index.inferred_type in ("integer", "string")
    index = None if is_plain else _packed_index(rows.index)
    return {
        "sizes": rows.sizes,
        "shape": rows.shape,
        "places": _packed(rows.places, arrays),
        "index": index,
        "names": None if index else row_names(rows.index),
    }


def _unpacked_rows(packed: dict[str, Any], stored: xr.Dataset) -> UserRows:
    index = _unpacked_index(packed["index"]) if packed["index"] else pd.Index(packed["names"])
    places = _unpacked(packed["places"], stored)
    return UserRows(tuple(packed["sizes"]), tuple(packed["shape"]), index, places)


def _packed_index(index: "pd.Index[Any]") -> list[Any] | None:
    """Return the index as JSON, or None if it would not come back the same.

    The rows' names then stand for it.
    """
    with suppress(ValueError, TypeError, NotImplementedError, OverflowError):
        levels = {f"level_{at}": index.get_level_values(at) for at in range(index.nlevels)}
        # pandas' JSON has no periods, and rounds floats.
        as_text = {
            name: str(level.dtype)
            for name, level in levels.items()
            if level.dtype.kind == "f" or isinstance(level.dtype, pd.PeriodDtype)
        }
        frame = pd.DataFrame(levels).astype(dict.fromkeys(as_text, str))
        text = frame.to_json(orient="table", index=False, date_unit="ns")
        packed = [text, [None if name is None else str(name) for name in index.names], as_text]
        return packed if _unpacked_index(packed).equals(index) else None
    return None


def _unpacked_index(packed: list[Any]) -> "pd.Index[Any]":
    text, names, as_text = packed
    levels = pd.read_json(io.StringIO(text), orient="table").astype(as_text)
    return levels.set_index(list(levels)).index.set_names(names)


def _packed(value: Any, arrays: dict[str, Any]) -> Any:
    """Return a value for JSON. An array goes into `arrays`, and a reference to it is returned."""
    if isinstance(value, np.ndarray):
        name = f"data_{len(arrays)}"
        flat = np.ascontiguousarray(value).ravel()
        arrays[name] = flat.view({"c": np.float64, "b": np.uint8}.get(flat.dtype.kind, flat.dtype))
        return {"array": name, "shape": value.shape, "dtype": value.dtype.name}
    if isinstance(value, tuple):
        return {"tuple": [_packed(member, arrays) for member in value]}
    if isinstance(value, complex):
        return {"complex": [value.real, value.imag]}
    return [_packed(item, arrays) for item in value] if isinstance(value, list) else value


def _unpacked(value: Any, stored: xr.Dataset) -> Any:
    match value:
        case {"array": name, "shape": shape, "dtype": dtype}:
            return stored[name].values.view(dtype).reshape(shape)
        case {"tuple": members}:
            return tuple(_unpacked(member, stored) for member in members)
        case {"complex": parts}:
            return complex(*parts)
        case list():
            return [_unpacked(item, stored) for item in value]
    return value
