"""`type_of` against the types that stanc gives the same expressions."""

import re
from itertools import product
from pathlib import Path

import pytest

from stanmagic.analysis import graph_of
from stanmagic.lang import read_program, walk
from stanmagic.lang.edits import Edits
from stanmagic.lang.expressions import Omitted, Range
from stanmagic.lang.printing import to_stan
from stanmagic.lang.scopes import as_typed
from stanmagic.lang.statements import Block, CallStatement, ProgramBlock
from stanmagic.lang.type_inference import Type, infer_nodes
from stanmagic.toolchain import stanc

PROGRAMS = Path(__file__).parents[1] / "programs"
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


def stancs_types(code, folder, marked=""):
    """Return the type that stanc gives the last argument of each `print` that has this mark."""
    exit_code, tree = stanc.translate(code, folder, "--debug-decorated-ast")
    assert exit_code == 0, tree
    for rest in " ".join(tree.split()).split("(Print")[1:]:
        statement = rest.partition("(smeta")[0]
        if marked not in statement:
            continue
        outermost = re.findall(r"\(type_ ([\w ()]+?)\)\)\)", statement)[-1]
        arrays, base = re.match(r"((?:\(UArray )*)\(?U(\w+)", outermost).groups()
        yield re.sub(r"(?<=.)([A-Z])", r"_\1", base).lower(), arrays.count("UArray")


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


@pytest.mark.once
@pytest.mark.parametrize("path", sorted(PROGRAMS.glob("*.stan")), ids=lambda path: path.stem)
def test_whatever_is_stated_of_a_type_in_our_programs_is_what_stanc_says(path, tmp_path):
    """Each part of each statement is printed just before it, where stanc gives it a type."""
    program = read_program(path.read_text())
    edits, ours = Edits(program.tokens), {}
    for parent in walk(program.scopes.blocks):
        for statement in parent.body if isinstance(parent, Block | ProgramBlock) else ():
            if isinstance(statement, CallStatement) or "jacobian +=" in statement.text:
                continue
            for root in statement.expressions:
                types = infer_nodes(program.scopes, root)
                printable = [node for node in root.walk() if not isinstance(node, Range | Omitted)]
                for node in (
                    n
                    for n in printable
                    if as_typed(n.value) not in program.scopes.functions or n.parts
                ):
                    ours.setdefault(statement.span.start, []).append((node, types[id(node)]))
    for start, nodes in ours.items():
        prints = "".join(f'print("typed", {to_stan(node)});' for node, _ in nodes)
        edits.prepend(start, edits.new_tokens(prints, start))
    stated = [pair for start in sorted(ours) for pair in ours[start]]
    assert stated
    theirs = stancs_types(edits.whole_text(), tmp_path, marked="typed")
    for (node, inferred), (base, depth) in zip(stated, theirs, strict=True):
        if isinstance(inferred, Type):
            assert (inferred.base, inferred.depth) == (base, depth), node
        else:
            assert inferred.is_integer in (None, base == "int"), node
            assert inferred.depth in (None, depth), node
