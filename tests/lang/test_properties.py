import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stanmagic.errors import CompileError
from stanmagic.lang import read_program, upgrade

pytestmark = pytest.mark.once

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)

PROGRAM = """
functions { real f_log ( real [ ] y , real s ) { return - sum ( fabs ( y ) ) / s ; } }
data { int N ; real offset ; real < lower = offset > y [ N ] , z ; }
parameters { real mu ; real m [ N , 2 ] ; }
model { real r ; r <- if_else ( mu < - 1 , fabs ( N ) , 2.5 ) ; if ( ! r ) y ~ f ( 3 ) ;
increment_log_prob ( normal_cdf_log ( z , - 1 , r ) ) ; lp__ <- lp__ + mu ^ 2 ; }
"""
OLD = PROGRAM.split()
GAPS = [" ", "\t ", "\n", "\r\n  ", " /* μ <- \n # */", " // fabs(x) /*\n", ' # "real y[N]\n']
NUMBERS = st.one_of(st.integers(-(10**9), 10**9), st.floats(-1e300, 1e300, allow_subnormal=False))


@seeded
@given(st.lists(st.sampled_from(GAPS), min_size=len(OLD), max_size=len(OLD)))
def test_layout_survives_the_upgrade_and_never_reaches_the_build(gaps):
    source = "".join(word + gap for word, gap in zip(OLD, gaps, strict=True))
    program, compact = read_program(source), read_program(" ".join(OLD))
    assert (program.plain.text, program.lifted.text) == (compact.plain.text, compact.lifted.text)
    for kept in ("\n", "\r\n", "μ <-", "// fabs(x)", '"real y[N]'):
        assert program.code.count(kept) == source.count(kept)
    again = read_program(program.code)
    assert (again.changes, again.plain.text) == ((), program.plain.text)


@seeded
@given(st.lists(st.tuples(st.integers(0, len(OLD) - 1), st.sampled_from(["", *OLD])), max_size=8))
def test_a_damaged_program_is_read_and_built_as_it_is_shown(damage):
    words = [dict(damage).get(position, word) for position, word in enumerate(OLD)]
    source = "\n".join(words)
    program = read_program(source)
    assert program.code.count("\n") == source.count("\n")
    assert "".join(program.code.split()) == "".join(program.plain.text.split())
    assert pickle.loads(pickle.dumps(program)) == program


@seeded
@given(st.text())
def test_any_text_is_read_or_refused_with_its_place(text):
    try:
        code, changes = upgrade(text)
    except CompileError as error:
        assert str(error).startswith("At line ")
    else:
        assert (code == text) == (not changes)


@seeded
@given(NUMBERS, NUMBERS, NUMBERS)
def test_any_numbers_in_a_prior_share_one_build(centre, spread, weight):
    template = "parameters {{ real a; }} model {{ a ~ normal({}, {}); target += {} * a; }}"
    lifted = read_program(template.format(centre, spread, weight)).lifted
    assert lifted.text == read_program(template.format(0, 1, 2)).lifted.text
    assert list(lifted.hidden_data.values()) == [centre, spread, weight]
