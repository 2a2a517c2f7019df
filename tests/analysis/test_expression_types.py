"""`type_of` against the types that stanc gives the same expressions."""

import re
from itertools import product

from stanmagic.analysis import graph_of
from stanmagic.lang import read_program, walk
from stanmagic.toolchain import stanc

HEAD = """functions { real f(real x) { return x; } vector f(vector x) { return x; } }
data {
  int i; real r; vector[2] v; row_vector[2] w; matrix[2, 2] m; simplex[2] s; cov_matrix[2] c;
  array[2] int ai; array[2] real ar; array[2] vector[2] av; array[2, 2] real aar;
  array[2] matrix[2, 2] am; tuple(int, vector[2]) t; complex z;
}
"""
SCALARS, CONTAINERS = ["i", "r"], ["v", "w", "m"]
EXPRESSIONS = [
    *(f"{a} {sign} {b}" for a, sign, b in product(SCALARS, [*"+-*/^<", "=="], SCALARS)),
    *(f"{a} {sign} {b}" for a, sign, b in product(SCALARS + CONTAINERS, "+-*/", SCALARS)),
    *(f"{a} {sign} {b}" for a, sign, b in product(SCALARS, ["+", "*", "./", ".^"], CONTAINERS)),
    *(f"{a} {sign} {a}" for a, sign in product(CONTAINERS, ["+", ".*", "./", ".^"])),
    *(f"{f}({a})" for f, a in product(["exp", "abs", "-"], ["i", "r", "s", "w", "c"])),
    *(f"{f}({a})" for f, a in product(["sum", "max", "mean", "size"], ["ar", "v", "m"])),
    *(f"m[{a}, {b}]" for a, b in product(["i", ":", "ai", "1:2"], repeat=2)),
    *(f"{a}[{b}]" for a, b in product([*CONTAINERS, "ai", "av", "aar", "am"], ["i", "ai", "2:"])),
]
OTHERS = r"""
    v * w; w * v; m * v; w * m; m * m; m \ v; w / m; m / m; v'; w'; m'; !i; i % i; i %/% i;
    i && i; av[1, 2]; av[:, 1]; av[1][2]; am[1, 2]; am[:, :, 1]; am[ai, 1]; i ? i : r; i ? i : i;
    i ? v : s; {i, r}; {i, i}; {v, s}; {ai, ar}; [i, r]; [w, w]; t.1; t.2; f(i); f(v); exp(ai);
    abs(ai); sum(ai); max(i, i); max(ai); log(av); rep_vector(0, 2); rep_array(v, 2);
    to_vector(m); append_row(r, v); col(m, 1); normal_lpdf(v | 0, 1); normal_rng(v, 1);
    poisson_rng(r); softmax(v); head(ai, 1); 2; 2.0; 1e3; pi(); dot_product(v, w);
    diag_pre_multiply(v, m); fma(v, v, r)
"""
# For these, type_of may say that it does not know. It must never be wrong.
COMPLEX = ["z + r", "z * v", "i ? r : z", "{r, z}", "[r, z]", "z * z", "abs(z)", "2i"]


def stancs_types(code, folder):
    """Return the type of each printed expression, from stanc's typed syntax tree."""
    exit_code, tree = stanc.translate(code, folder, "--debug-decorated-ast")
    assert exit_code == 0, tree
    for statement in " ".join(tree.split()).split("(Print")[1:]:
        outermost = re.findall(r"\(type_ ([\w ()]+?)\)\)\)", statement)[-1]
        base = re.findall(r"U(\w+)", outermost)[-1]
        yield re.sub(r"(?<=.)([A-Z])", r"_\1", base).lower(), outermost.count("UArray")


def test_types_are_those_of_stanc(tmp_path):
    expressions = [*EXPRESSIONS, *OTHERS.split(";"), *COMPLEX]
    code = f"{HEAD} generated quantities {{ {' '.join(f'print({e});' for e in expressions)} }}"
    graph = graph_of(read_program(code))
    printed = [s.expressions[0].parts[0] for s in walk(graph.statements("generated quantities"))]
    types = [graph.type_of(each) for each in printed]
    wrong = {
        text: (ours, theirs)
        for text, ours, theirs in zip(expressions, types, stancs_types(code, tmp_path), strict=True)
        if (ours or text not in COMPLEX) and (ours and (ours.base, ours.depth)) != theirs
    }
    assert wrong == {}
