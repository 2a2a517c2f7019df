"""Keeps whole fits on disk for `cache=True`, so that running a cell again draws nothing."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from stanmagic.checked_model import CheckedModel
from stanmagic.data import BoundData
from stanmagic.derived.derived_cache import DerivedCache
from stanmagic.draws.roles import Roles
from stanmagic.draws.run_info import Origin
from stanmagic.engine import Settings
from stanmagic.errors import StanError
from stanmagic.fit_record import FitRecord
from stanmagic.runtime import progress
from stanmagic.storage import fit_file
from stanmagic.storage.record_json import pack_data
from stanmagic.toolchain import cache, discovery


def load_or_draw(
    draw: Callable[[], FitRecord],
    model: CheckedModel,
    data: BoundData,
    settings: Settings,
    roles: Roles,
    origin: Origin,
) -> FitRecord:
    """Return the cached fit of this model, data and settings, or call `draw` and cache that."""
    key = _fingerprint(model, data, settings, roles) + (" prior" if origin.prior_only else "")
    key += " with experiments"  # An entry from before those would pass its checks untested.
    name = cache.entry_name("fit", key, suffix=".nc")
    if path := cache.lookup(name):
        with suppress(StanError):  # A damaged entry is drawn again and replaced.
            earlier = fit_file.load(path)
            return replace(
                earlier,
                model=model,
                data=data,
                run=replace(earlier.run, origin=origin),
                from_cache=True,
                derived_cache=DerivedCache(),
            )
    fit = draw()
    try:
        cache.create(name, lambda target: fit_file.write(fit, fit.export.current(), target))
    except (StanError, OSError) as error:
        note = f"This fit is not cached, and will be drawn again next time. {error}"
        progress.announce(note)
        return replace(fit, data=replace(data, notes=(*data.notes, note)))
    return fit


def _fingerprint(model: CheckedModel, data: BoundData, settings: Settings, roles: Roles) -> str:
    """Return a hash of everything that a fit depends on."""
    arrays: dict[str, Any] = {}
    program = model.program
    parts = [
        fit_file.FORMAT_VERSION,
        discovery.require().version,
        [program.source, program.first_line, dict(program.included)],
        [pack_data(data, arrays)["values"], data.labels],
        asdict(settings) | {"parallel_chains": None},
        asdict(roles),
    ]
    digest = hashlib.sha256(json.dumps(parts, sort_keys=True).encode())
    for values in arrays.values():
        digest.update(values.data)
    return digest.hexdigest()
