import pickle

import pytest

from stanmagic.errors import CompileError
from stanmagic.lang import Location, read_program, walk
from stanmagic.lang.expressions import IntLiteral, Omitted
from stanmagic.lang.statements import Assign, Block, Break, For, If, Tilde, While


def texts(expressions):
    return [expression.text for expression in expressions]


def bracketed(node):
    parts = " ".join(map(bracketed, node.parts))
    return (
        f"({node.value or type(node).__name__.lower().removesuffix('literal')} {parts})"
        if parts
        else node.value or "_"
    )


@pytest.mark.parametrize(
    ("declared", "scalar", "shape"),
    [
        ("int", "int", []),
        ("complex", "complex", []),
        ("array[N, 2] row_vector<upper=0>[K - 1]", "real", ["N", "2", "K - 1"]),
        ("complex_matrix[N, K]", "complex", ["N", "K"]),
        ("cov_matrix[K]", "real", ["K", "K"]),
        ("cholesky_factor_cov[K]", "real", ["K", "K"]),
        ("cholesky_factor_cov[N, K]", "real", ["N", "K"]),
        ("sum_to_zero_vector[K]", "real", ["K"]),
        ("sum_to_zero_matrix[N, K]", "real", ["N", "K"]),
        ("row_stochastic_matrix[N, K]", "real", ["N", "K"]),
        ("array[N > 2 ? N : 0] simplex[K]", "real", ["N > 2 ? N : 0", "K"]),
    ],
)
def test_types_give_their_element_and_shape(declared, scalar, shape):
    (found,) = read_program(f"data {{ {declared} x; }}").declarations
    assert (found.type.scalar, texts(found.type.shape)) == (scalar, shape)
    assert found.text == f"{declared} x"


def test_bounds_offsets_and_tuple_members_are_read():
    bounded, shifted, pair = read_program("""parameters {
      real<upper=(a > b ? a : b), lower=-a> x;
      vector<offset=mu, multiplier=2 * s>[K] z;
      array[N] tuple(int<lower=1>, array[2] tuple(real, vector[K])) t;
    }""").declarations
    assert texts([bounded.type.lower, bounded.type.upper]) == ["-a", "a > b ? a : b"]
    assert texts([shifted.type.offset, shifted.type.multiplier]) == ["mu", "2 * s"]
    assert shifted.type.lower is None
    assert texts(pair.type.expressions()) == ["N", "1", "2", "K"]


def test_only_top_level_variables_are_declarations():
    program = read_program("""functions { real f(real u) { real v; return v; } }
    data { real a, b; int n[2]; }
    transformed data { real c = 1, d = 2; { real hidden; } for (i in 1:2) { real e; } }
    generated quantities { real g; }""")
    assert [found.name for found in program.declarations] == ["a", "b", "n", "c", "d", "g"]
    assert [found.name for found in program.declared("transformed data")] == ["c", "d"]
    assert program.declared("data")[2].text == "array[2] int n"
    assert program.declared("data")[2].location == Location(2, 23)


@pytest.mark.parametrize(
    ("expression", "tree"),
    [
        ("-2^2", "(- (^ 2 2))"),
        ("2^-a^b * c", "(* (^ 2 (- (^ a b))) c)"),
        ("a - b - c * d", "(- (- a b) (* c d))"),
        ("a * b %/% -c", "(* a (%/% b (- c)))"),
        ("a<-1 == b || !c && d", "(|| (== (< a (- 1)) b) (&& (! c) d))"),
        ("a ? b : c ? d : e", "(conditional a b (conditional c d e))"),
        ("-x[2:, , i]'", "(- (' (index x (range 2 _) (range _ _) i)))"),
        ("t.1.2 + .1", "(+ (2 (1 t)) .1)"),
        ("f_lpdf(y | (1, 2i), {[1]})", "(f_lpdf y (tuple 1 2i) (array (row 1)))"),
    ],
)
def test_expressions_follow_the_precedence_of_stan(expression, tree):
    (statement,) = read_program(f"model {{ target += {expression}; }}").statements("model")
    assert bracketed(statement.expressions[0]) == tree


def test_the_statement_tree_reaches_every_statement():
    program = read_program("""model {
      for (j in 1:J)
        if (j == 1) a[j] ~ normal(mu, tau) T[0, ];
        else if (j == 2) profile("p") { (b, c) = f(j); }
        else while (1) break;
      {b, c} ~ std_normal();
    }""")
    statements = list(walk(program.statements("model")))
    kinds = [For, If, Tilde, Block, Assign, While, Break, Tilde]
    assert [type(statement) for statement in statements] == kinds
    prior = statements[2]
    assert (prior.value, prior.location) == ("normal", Location(3, 21))
    assert texts(prior.expressions) == ["a[j]", "mu", "tau"]
    assert prior.expressions[0].names() == {"a", "j"}
    assert [type(bound) for bound in prior.truncation] == [IntLiteral, Omitted]


def test_threads_are_noticed_in_code_only():
    assert read_program("model { target += reduce_sum(f, y, 1); }").uses_threads
    assert not read_program('model { print("map_rect"); } // reduce_sum').uses_threads


def test_a_mistake_is_passed_on_and_the_rest_is_still_upgraded():
    source = "data { real y[2]\n int n[2]; } model { y ~ normal(0 1); if (x { z <- 3; } } }"
    program = read_program(source)
    assert program.code == (
        "data { array[2] real y\n array[2] int n; } model { y ~ normal(0 1); if (x { z = 3; } } }"
    )
    assert program.lifted == program.plain


@pytest.mark.parametrize(
    "body",
    [
        "target += " + " + ".join(["a"] * 2000) + ";",
        "if (a) a <- 1; else " * 1100 + ";",
        "target += " + "exp(" * 95 + "a" + ")" * 95 + ";",
        "{" * 95 + "}" * 95,
    ],
    ids=["sum", "else if", "calls", "blocks"],
)
def test_long_and_deep_programs_are_read_and_pickled(body):
    program = read_program(f"parameters {{ real a; }} model {{ {body} }}")
    back = pickle.loads(pickle.dumps(program))
    assert (back, hash(back), back.blocks) == (program, hash(program), program.blocks)
    assert "Unread" not in repr(back.blocks)


@pytest.mark.parametrize(
    "body",
    ["(" * 5000, "{" * 5000, "x = " + "-" * 5000, "if (1) " * 5000, "array[1] tuple(" * 5000],
    ids=["parentheses", "blocks", "signs", "ifs", "tuples"],
)
def test_nesting_past_the_limit_is_refused(body):
    with pytest.raises(CompileError, match="limit of 100"):
        read_program("model { " + body)


def test_a_size_too_deep_to_evaluate_and_a_huge_program_are_refused():
    with pytest.raises(CompileError, match="limit of 100 operations"):
        read_program("data { vector[" + "N + " * 500 + "1] x; }")
    with pytest.raises(CompileError, match="limit of 1,000,000"):
        read_program(";" * 1_000_001)
