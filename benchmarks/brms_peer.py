"""Has brms write its program and data for a model, and samples them as stock CmdStan would."""

import json
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import peers

from stanmagic.checked_model import CheckedModel
from stanmagic.engine import Compiled, RunResult, Settings
from stanmagic.lang import Program, read_program
from stanmagic.toolchain import download


@cache
def rscript() -> Path:
    prefix = peers.HOME / "R"
    if not (prefix / "bin/Rscript").exists():
        packages = ["r-brms=2.23", "r-lme4", "r-jsonlite"]
        arguments = [prefix, peers.HOME / "downloads", "conda-forge", *packages]
        subprocess.run([sys.executable, "-P", download.__file__, *arguments], check=True)
    return prefix / "bin/Rscript"


def lme4_data(name: str) -> pd.DataFrame:
    with TemporaryDirectory() as folder:
        code = f"write.csv(lme4::{name}, 'rows.csv', row.names = FALSE)"
        subprocess.run([rscript(), "-e", code], cwd=folder, check=True, capture_output=True)
        return pd.read_csv(Path(folder, "rows.csv"))


@dataclass(frozen=True)
class BrmsProgram:
    compiled: Compiled
    data: dict

    def sample(self, seed: int, **settings) -> RunResult:
        return self.compiled.start(self.data, Settings(seed, metric="diag_e", **settings)).wait()


def brms_program(
    formula: str, family: str, rows: pd.DataFrame, priors: str = "NULL"
) -> BrmsProgram:
    """`formula` is as ours are written. `family` and `priors` are R code."""
    program, data = brms_code(f"bf({formula.replace(';', ',')})", family, rows, priors)
    return BrmsProgram(CheckedModel.unchecked(program, derives=False).as_written().compiled(), data)


def brms_code(model: str, family: str, rows: pd.DataFrame, priors: str) -> tuple[Program, dict]:
    """Return what brms writes for a model. All but the rows are R code."""
    with TemporaryDirectory() as folder:
        rows.to_csv(table := Path(folder, "rows.csv"), index=False)
        script = Path(__file__).with_name("brms_program.R")
        subprocess.run([rscript(), script, model, family, priors, table, folder], check=True)
        program = read_program(Path(folder, "program.stan").read_text())
        written = json.loads(Path(folder, "data.json").read_text())
    data = {
        variable.name: np.reshape(
            entry["values"], entry["shape"] or (variable.type.shape and -1), "F"
        )
        for variable in program.declared("data")
        for entry in [written[variable.name]]
    }
    return program, data
