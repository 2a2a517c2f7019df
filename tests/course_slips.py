"""Makes slips in each of a notebook's lines. test_course.py runs this in the notebook's kernel.

A slip must mean what the line did, or be refused. A line that is offered in its place must mean
what the course's line did, which the notebook has just run.
"""

import random
import re
import sys
from pathlib import Path

import nbformat
import numpy as np
from IPython import get_ipython
from IPython.utils.capture import capture_output

import stanmagic
from stanmagic.notebook import words

SLIPS_IN_A_MAGIC = 3
# Each is a pattern, and what is typed in its place.
OF_MAGICS = [
    (r"%stan_", "%stan-"),
    (r"%stan_sample", "%stan"),
    (r"%stan_(\w)(\w)", r"%stan_\2\1"),
    (r"^%", "%%"),
    (r" = %", " <- %"),
    (r" = %", " = "),
    (r"(%stan_sample) (.*)", r"\1(\2)"),
    (r"(%stan_sample \w+) ", r"\1, "),
    (r"(%stan_sample) (\w+)", r'\1 "\2"'),
    (r"(%stan_sample \w+) (\w+) ", r"\1 $\2 "),
    (r"(%stan_sample) (\w+) (\w+) ", r"\1 \3 \2 "),
    (r"(?<=\w) (?=\w+=)", ", "),
    (r"(?<=\w) (?=--)", ", "),
    (r"(?<=\w) (?=--)", ""),
    (r" (\w+)=(\w+) ", r" \2=\1 "),
    (r" (\w+)=(\w+) ", r" \2 "),
    (r" (\w+)=(\w+) ", r" \1 = \2 "),
    (r" (\w+)=", r" --\1 "),
    (r" --", " -"),
    (r" --", " —"),
    (r" --", " -- "),
    (r" --(?=seed|chains|quiet|data|method)", " "),
    (r"--(seed|chains|data|method|family|levels) ", r"\1="),
    (r"--(seed|chains|data|method|family|levels) ", r"--\1="),
    (r"--(quiet|impute|posterior)\b", r"\1=True"),
    (r"--(quiet|drop-missing|prior-only)\b", r"--\1 True"),
    (r"--(\w+)-(\w+)", r"--\1_\2"),
    (r"--(\w)(\w)(\w{3,})", r"--\2\1\3"),
    (r"--data (\w+) ", r'--data "\1" '),
    (r"--data (\w+) ", r"\1 "),
    (r"--(seed|chains) ", r"--\1"),
    (r"--target ", ""),
    (r"(--(?:levels|var-names) \w+),", r"\1 "),
    (r" 0\.", " 0,"),
    (r"$", ";"),
]
OF_STAN = [
    (r";", ""),
    (r" ~ ", " = "),
    (r" ~ ", " <- "),
    (r"~ normal", "~ dnorm"),
    (r"~ poisson\(", "~ dpois("),
    (r"~ exponential", "~ dexp"),
    (r"\breal\b", "float"),
    (r"\bint\b", "integer"),
    (r"\bexp\(", "np.exp("),
    (r"_rng\(", "("),
    (r"\breal(<[^>]*>) (\w+);", r"real \2\1;"),
    (r"\bvector(<[^>]*>)(\[\w+\])", r"vector\2\1"),
    (r"\bvector(\[\w+\]) (\w+);", r"vector \2\1;"),
    (r"\barray(\[\w+\]) (int(?:<[^>]*>)?)", r"\2\1"),
    (r"^parameters", "parameter"),
    (r"^(model|data)", lambda match: match[1].title()),
    (r"generated quantities", "generated_quantities"),
    (r"for \((.*?)\) \{", r"for \1 {"),
]


def slipped(line, slips, count, rng):
    typed = [
        line[: match.start()]
        + (new(match) if callable(new) else match.expand(new))
        + line[match.end() :]
        for old, new in slips
        for match in re.finditer(old, line)
    ]
    return rng.sample(typed, min(count, len(typed)))


def meaning(line):
    """The line's words, in one spelling."""
    line = re.sub(r"(--\w+)_", r"\1-", re.sub(r"(--[\w-]+)=", r"\1 ", line))
    return [word.replace(" ", "") for word in words.split(line)]


def try_magic(line, typed):
    """Return what is wrong with the answer to a slip, or None."""
    if meaning(typed) == meaning(line):
        return None
    shell = get_ipython()
    before = {name: value for name, value in shell.user_ns.items() if not name.startswith("_")}
    try:
        with capture_output():
            exec(shell.transform_cell(typed), shell.user_ns)
    except stanmagic.StanError as error:
        if any(shell.user_ns.get(name) is not value for name, value in before.items()):
            return "It changed a variable."
        _, is_offered, offered = str(error).partition("Write:\n  ")
        return f"It offers {offered}" if is_offered and meaning(offered) != meaning(line) else None
    # A list of names or of columns may end in a comma.
    if meaning(typed.replace(", --", " --")) != meaning(line):
        return "It ran."
    name = line.partition(" = ")[0]
    if isinstance(before.get(name), stanmagic.Fit):
        np.testing.assert_equal(shell.user_ns[name].data.values, before[name].data.values)
    return None


def try_stan(lines, at, typed):
    try:
        model = stanmagic.Model("\n".join([*lines[:at], typed, *lines[at + 1 :]]))
    except stanmagic.CompileError as error:
        offers = re.findall(r"Write line (\d+) as:\n  (.*)", str(error))
        wanted = [(str(at + 1), lines[at].split())]
        return (
            f"It offers {offers}"
            if offers and [(n, o.split()) for n, o in offers] != wanted
            else None
        )
    return None if model.code.split() == " ".join(lines).split() else "It was accepted."


def try_notebook(path):
    rng, results = random.Random(path.name), {}
    for cell in nbformat.read(path, 4).cells:
        lines = cell.source.splitlines() if cell.cell_type == "code" else []
        is_program = lines and lines[0].startswith("%%stan")
        for at, line in enumerate(lines[1:] if is_program else lines):
            if is_program:
                for typed in slipped(line.partition("//")[0], OF_STAN, 1, rng):
                    comment = "".join(line.partition("//")[1:])
                    results[typed] = try_stan(lines[1:], at, typed + comment)
            elif re.match(r"(\w+ = )?%stan_", line):
                for typed in slipped(line, OF_MAGICS, SLIPS_IN_A_MAGIC, rng):
                    results[typed] = try_magic(line, typed)
    faults = [f"{typed}\n    {fault}" for typed, fault in results.items() if fault]
    assert results and not faults, "\n".join(faults)
    print(len(results), "slips, none mishandled")


try_notebook(Path(sys.argv[1]))
