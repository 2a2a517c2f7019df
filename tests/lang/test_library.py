"""The reader's tables of built-in functions, held to the list that stanc itself prints."""

import re
import subprocess
from collections import defaultdict

import pytest

from stanmagic.lang import StanType, built_ins, distributions
from stanmagic.lang.built_ins import BUILT_INS
from stanmagic.lang.distributions import DISTRIBUTIONS
from stanmagic.lang.lifting import takes_real
from stanmagic.lang.signatures import is_built_in
from stanmagic.toolchain import discovery, stanc

pytestmark = pytest.mark.once

REMOVED_OR_KEYWORD = {"binomial_coefficient_log", "fabs", "get_lp", "multiply_log", "target"}
VARIADIC = {name for name, function in BUILT_INS.items() if function.is_variadic}
DISCRETE = {name for name, row in DISTRIBUTIONS.items() if row.is_discrete}


def with_elements(*kinds):
    return {name for name, function in BUILT_INS.items() if function.elements in kinds}


@pytest.fixture(scope="module")
def signatures():
    """{function: {argument types: result type}}"""
    command = [discovery.require().stanc, "--dump-stan-math-signatures"]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    found = defaultdict(dict)
    for name, arguments, result in re.findall(r"^(\w+)\((.*)\) => (.*)$", listing, re.MULTILINE):
        found[name][tuple(arguments.split(", "))] = result
    return dict(found)


def is_integer(stan_type):
    return stan_type.split()[-1:] == ["int"]


def declared(text):
    commas, base = re.fullmatch(r"(?:data )?(?:array\[(,*)\] )?(\w+)", text).groups()
    return StanType(base, () if commas is None else (None,) * (len(commas) + 1))


def test_the_table_of_signatures_is_stancs_own(signatures):
    """If it is not, run scripts/write_signatures.py."""
    listed = {
        (name, tuple(map(declared, filter(None, arguments))))
        for name in signatures
        for arguments in signatures[name]
        if re.fullmatch(r"[^()]*", "".join(arguments))
    }
    others = [declared(each) for each in ("int", "complex", "matrix", "array[,] real")]
    nearby = {
        (name, (*arguments[:at], other, *arguments[at + 1 :]))
        for name, arguments in listed
        for at in (0, len(arguments))
        for other in others
    }
    assert len(listed) > 20_000
    assert {each for each in listed | nearby if is_built_in(*each)} == listed


def test_no_function_may_have_a_variadic_ones_name():
    template = "functions { real %s(int a) { return a; } }"
    assert [name for name in [*sorted(VARIADIC), "ours"] if stanc.accepts(template % name)] == [
        "ours"
    ]


def test_each_function_and_distribution_has_one_row():
    assert sorted(" ".join(built_ins._ROWS).split()) == sorted(BUILT_INS)
    assert len(distributions._ROWS) == len(DISTRIBUTIONS)


def test_every_distribution_is_known(signatures):
    for known, ending in [(DISTRIBUTIONS.keys() - DISCRETE, "_lpdf"), (DISCRETE, "_lpmf")]:
        assert known == {name.removesuffix(ending) for name in signatures if name.endswith(ending)}


def test_results_are_integers_exactly_where_the_tables_say(signatures):
    for name in with_elements("real") - VARIADIC - REMOVED_OR_KEYWORD:
        assert not any(map(is_integer, signatures[name].values())), name
    for name in with_elements("int", "one int"):
        assert all(map(is_integer, signatures[name].values())), name
    for name in with_elements("as arguments"):
        for arguments, result in signatures[name].items():
            assert is_integer(result) == all(map(is_integer, arguments)), (name, arguments)


def test_an_integer_is_taken_for_a_real_only_where_a_real_gives_the_same_result(signatures):
    swaps = [
        (name, arguments, (*arguments[:at], each.replace("int", "real"), *arguments[at + 1 :]))
        for name in signatures
        for arguments in signatures[name]
        for at, each in enumerate(arguments)
        if is_integer(each) and takes_real(name, at)
    ]
    assert swaps
    for name, with_integer, with_real in swaps:
        assert signatures[name].get(with_real) == signatures[name][with_integer], (name, with_real)
