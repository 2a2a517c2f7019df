"""The diagram's arrows are checked by running generated programs in Python, and moving a node."""

import math
import random
import subprocess
import sys
from itertools import combinations
from xml.etree import ElementTree

import pytest
from pypdf import PdfReader

import stanmagic
from stanmagic import StanError
from stanmagic.diagrams.diagram import Diagram
from stanmagic.equations.formula_equations import formula_as_meant
from stanmagic.equations.shown_model import ShownModel
from stanmagic.lang import read_program
from stanmagic.regression import prepare

from .formula_cases import CASES, FRAME

GIVEN, LOCAL = ["a", "b", "c", "d", "x", "y", "z"], ["m", "s", "t"]


def diagram_of(code):
    return Diagram(ShownModel(read_program(code)))


def of_formula(formula, frame=FRAME, family="gaussian", **options):
    model, data = prepare(formula, frame, family, **options)
    return Diagram(formula_as_meant(model.regression, data.encoder.formula, data))


def generated_steps(rng):
    """Each step is (name, operator, what it reads, what its `if` reads or None)."""
    steps, ready = [], list(GIVEN)
    for _ in range(rng.randint(3, 10)):
        name = rng.choice(LOCAL + GIVEN[: rng.choice([0, 4, 7])])
        is_set = name in ready
        operator = "~" if name in GIVEN else rng.choice(["=", "+="]) if is_set else "="
        others = [other for other in ready if other != name]
        guard = rng.choice(others) if is_set and rng.random() < 0.25 else None
        steps.append((name, operator, rng.sample(others, rng.randint(1, 2)), guard))
        ready += [] if is_set else [name]
    return steps


def as_stan(steps):
    lines = []
    for name, operator, reads, guard in steps:
        value = f"sin({' + '.join(f'{at}.3 * {read}' for at, read in enumerate(reads, 1))})"
        value = f"normal({value}, 1)" if operator == "~" else value
        lines.append(f"{f'if ({guard} > 0) ' if guard else ''}{name} {operator} {value};")
    start = "data { real x, y, z; } parameters { real a, b, c, d; } model { real m, s, t;"
    return "\n".join([start, *lines, "}"])


def run(steps, held):
    """Return each node's density or value. Whatever reads a node's last value reads `held`."""
    last = {name: at for at, (name, *_) in enumerate(steps) if name in LOCAL}
    values, results = {name: held[name] for name in GIVEN}, dict.fromkeys(GIVEN, 0.0)
    for at, (name, operator, reads, guard) in enumerate(steps):
        if guard is None or values[guard] > 0:
            value = math.sin(sum((k + 0.3) * values[read] for k, read in enumerate(reads, 1)))
            if operator == "~":
                results[name] -= (values[name] - value) ** 2
            else:
                values[name] = value + (values[name] if operator == "+=" else 0)
        if last.get(name) == at:
            results[name], values[name] = values[name], held[name]
    return results


@pytest.mark.parametrize("seed", range(10))
def test_there_is_an_arrow_just_where_moving_the_parent_changes_the_child(seed):
    rng = random.Random(seed)
    for _ in range(20):
        steps, moves = generated_steps(rng), set()
        for _ in range(150):
            held = {name: rng.gauss(0, 1) for name in GIVEN + LOCAL}
            before = run(steps, held)
            for parent in held:
                after = run(steps, held | {parent: rng.gauss(0, 1)})
                moves |= {(parent, c) for c in after if c != parent and after[c] != before[c]}
        diagram = diagram_of(as_stan(steps))
        # A local variable that nothing uses is not drawn.
        used = {*GIVEN}
        for _ in LOCAL:
            used |= {parent for parent, child in moves if child in used}
        assert set(diagram.edges) == {m for m in moves if m[1] in used}, as_stan(steps)
        assert diagram.svg.count("<text") >= len(diagram.nodes)


@pytest.mark.parametrize(
    ("statements", "arrows"),
    [
        ("y ~ normal(rep_vector(a, N), 1);", "a>y"),
        ("y ~ normal(a / N, size(x));", "a>y N>y"),
        ("y[g] ~ normal(v[g], 1);", "g>y v>y"),
        ("for (value in y) value ~ normal(a, 1);", "a>y"),
        ("for (n in g[1]:g[2]) y[n] ~ normal(a, 1);", "a>y g>y"),
        ("for (n in 1:N) { if (x[n] > 0) break; y[n] ~ normal(a, 1); }", "a>y x>y"),
        ("y[2:N] ~ normal(a * y[1:N - 1], 1);", "a>y y>y"),
        ("y ~ normal(0, 1) T[a, ];", "a>y"),
        ("target += log_mix(a, normal_lpdf(y | b, 1), normal_lpdf(y | 0, 1));", "a>y b>y"),
        ("for (n in 1:N) if (g[n] == 0) 1 ~ bernoulli(a); else g[n] ~ poisson(b);", "a>g b>g"),
        (
            "real lp = 0; lp += normal_lpdf(a | b, 1); lp += normal_lpdf(y | a, 1); target += lp;",
            "b>a a>y",
        ),
        ("real p = exp(normal_lcdf(a | 0, 1)); g ~ bernoulli(p);", "a>p p>g"),
        (
            "int k = g[1]; vector[k] m = rep_vector(a, k); y[1:k] ~ normal(m, 1);",
            "g>k k>m a>m m>y k>y",
        ),
        ('if (a > b) reject("At ", x);', "a>line_2 b>line_2"),
        ("real c, d; (c, d) = (a, b); y ~ normal(c, d);", "a>c b>d c>y d>y"),
        ("y - a ~ normal(0, b);", "y>line_2 a>line_2 b>line_2"),
        ("target += log(a) + b;", "a>line_2 b>line_2"),
        ("real m = a; for (n in 1:N) { y[n] ~ normal(m, 1); m = x[n]; }", "a>m x>m m>y"),
    ],
)
def test_arrows_for_each_way_to_write_a_density(statements, arrows):
    start = "data { int N; array[N] int g; vector[N] x, y; } parameters { real a, b; vector[N] v; }"
    edges = stanmagic.Model(f"{start}\nmodel {{ {statements} }}").diagram().edges
    assert {f"{parent}>{child}".replace(" ", "_") for parent, child in edges} == {*arrows.split()}


def test_each_kind_of_node():
    diagram = diagram_of("""data { int N; vector[N] x, y; real unused; }
        parameters { real a; real<lower=a> b; }
        transformed parameters { vector[N] mu = a + b * x; }
        model { y ~ normal(mu, 1); target += log(b); }
        generated quantities { real gap = b - a; }""")
    assert diagram.nodes == {
        "x": "data",
        "y": "observed",
        "a": "parameter",
        "b": "parameter",
        "mu": "computed",
        "gap": "generated",
        "line 4": "term",
    }
    assert ("a", "b") in diagram.edges and "mu <- x, a, b" in repr(diagram)


def words_in(diagram):
    return [node.text for node in ElementTree.fromstring(diagram.svg) if node.text]


def test_plates_have_the_sizes_and_labels_of_the_data_as_text(healthy_fit):
    words = words_in(healthy_fit.diagram())
    assert {"N = 30", "J = 3", '<b>&"x"</b>, north, south'} <= set(words)
    assert "N" in words_in(healthy_fit.model.diagram())


def test_a_formula_has_the_users_columns_and_no_helpers():
    frame = FRAME.rename(columns={"y": "height", "x": "dose"})
    assert set(of_formula("height ~ dose + (1 | site)", frame).edges) == {
        *((parent, "eta") for parent in ("Intercept", "b", "dose", "site", "r_site")),
        *(("Intercept_centred", "Intercept"), ("b", "Intercept"), ("sd_site", "r_site")),
        *(("eta", "height"), ("sigma", "height")),
    }


@pytest.mark.parametrize("formula", ["b ~ x", "y ~ s + s(x)", "y ~ k + (1 | k)", "y ~ x + (x | b)"])
def test_a_column_keeps_its_own_node_whatever_its_name(formula):
    diagram = of_formula(formula, FRAME.assign(b=FRAME.k, s=FRAME.z))
    assert len(diagram.nodes) == len(diagram.graph.nodes) and "observed" in diagram.nodes.values()


@pytest.mark.parametrize(("formula", "family", "options"), CASES)
def test_no_two_nodes_overlap_or_leave_the_picture(formula, family, options):
    drawing = of_formula(formula, FRAME, family, **options).drawing
    boxes = []
    for part in (part for part in drawing.parts if part.node):
        xs, ys = zip(*part.strokes[0].points, strict=True)
        assert 0 <= min(xs) < max(xs) <= drawing.width and 0 <= min(ys) < max(ys) <= drawing.height
        boxes.append((min(xs), max(xs), min(ys), max(ys)))
    assert len(boxes) > 3
    for one, other in combinations(boxes, 2):
        assert one[1] < other[0] or other[1] < one[0] or one[3] < other[2] or other[3] < one[2]


def test_it_is_saved_in_three_forms(healthy_fit, tmp_path):
    diagram = healthy_fit.diagram()
    assert "N = 30" in PdfReader(diagram.save(tmp_path / "d.pdf")).pages[0].extract_text()
    assert diagram.save(tmp_path / "d.png").read_bytes().startswith(b"\x89PNG")
    assert ElementTree.parse(diagram.save(tmp_path / "d.svg")).getroot().tag.endswith("svg")
    with pytest.raises(StanError, match=r"ends in \.png, \.pdf or \.svg"):
        diagram.save(tmp_path / "d.jpg")


def test_too_much_or_nothing_to_draw_is_refused():
    large = diagram_of(f"parameters {{ real {', '.join(f'p{n}' for n in range(151))}; }}")
    with pytest.raises(StanError, match="this has 151 and 0"):
        _ = large.svg
    with pytest.raises(StanError, match="no parameter, density or result"):
        _ = diagram_of("data { real x; }").svg


def test_what_a_models_cell_shows_does_not_wait_for_pandas():
    script = """import sys, stanmagic
model = stanmagic.Model("parameters { vector[2] a; } model { a ~ normal(0, 1); }")
print("Normal" in model._repr_html_(), "<svg" in model.diagram().svg, "pandas" in sys.modules)"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.split() == ["True", "True", "False"]
