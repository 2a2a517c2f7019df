"""Reading CmdStan's files while they grow."""

import json

import numpy as np
import pytest

from stanmagic import SamplingError
from stanmagic.engine import stan_csv
from stanmagic.engine.data_file import stan_json

HEADER = "# settings\nlp__,divergent__,m.1.1,m.2.1,m.1.2,m.2.2\n# Adaptation terminated\n"


def file_text(table):
    rows = "".join(",".join(map(repr, row)) + "\n" for row in table.tolist())
    return (HEADER + rows + "# \n#  Elapsed Time: 1, 2\n").encode()


@pytest.fixture
def tables():
    found = np.random.default_rng(1).normal(size=(2, 50, 6))
    found[:, :, 1] = found[:, :, 1] > 0
    found[0, 3, 2:5] = np.nan, np.inf, -np.inf
    return found


@pytest.mark.parametrize("seed", range(5))
def test_files_that_grow_by_any_pieces_give_the_same_arrays(tmp_path, tables, seed, monkeypatch):
    monkeypatch.setattr(stan_csv, "_BLOCK_BYTES", 300)
    rng, paths = np.random.default_rng(seed), [tmp_path / "1.csv", tmp_path / "2.csv"]
    reader, left = stan_csv.Reader(paths, 50), list(map(file_text, tables))
    while any(left):
        reader.advance()
        chain, count = rng.integers(2), rng.integers(1, 200)
        with paths[chain].open("ab") as file:
            file.write(left[chain][:count])
        left[chain] = left[chain][count:]
    assert reader.divergences(0) > 0
    arrays = reader.finish()
    np.testing.assert_array_equal(arrays["lp__"], tables[:, :, 0])
    np.testing.assert_array_equal(arrays["m"], tables[:, :, [[2, 4], [3, 5]]])
    assert reader.divergences(1) == tables[1, :, 1].sum()


def test_a_file_cut_short_is_refused_and_a_whole_one_beside_it_is_kept(tmp_path, tables):
    paths = [tmp_path / "1.csv", tmp_path / "2.csv"]
    paths[0].write_bytes(file_text(tables[0])[:-30])  # Ends within its last number.
    paths[1].write_bytes(file_text(tables[1]))
    reader = stan_csv.Reader(paths, 50)
    with pytest.raises(SamplingError, match="49 draws in place of 50"):
        reader.finish()
    np.testing.assert_array_equal(reader.finish(1)["lp__"], tables[1:, :, 0])


@pytest.mark.parametrize("shape", [(1200,), (600, 2), (10, 1, 120)])
def test_long_arrays_reach_stans_json_exactly(shape):
    rng = np.random.default_rng(0)
    x = rng.normal(size=shape) * 10.0 ** rng.integers(-300, 300, shape)
    values = {"N": 2, "x": x, "turned": x.T, "ones": np.ones(shape), "gaps": np.full(shape, np.inf)}
    for given in (values, {"x": x}):
        assert json.loads(stan_json(given)) == {n: np.asarray(v).tolist() for n, v in given.items()}
