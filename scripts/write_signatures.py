"""Rewrites src/stanmagic/lang/signatures.txt from stanc's own list. Run it for each new CmdStan."""

import re
import subprocess
from collections import defaultdict

from stanmagic.lang import signatures
from stanmagic.toolchain import discovery


def listed():
    """By function and result, the argument types, less those that no user's function can have."""
    command = [discovery.require().stanc, "--dump-stan-math-signatures"]
    found = defaultdict(set)
    listing = subprocess.check_output(command, text=True).replace("data ", "")
    listing = re.sub(r"array\[(,*)\] (\w+)", lambda it: f"{it[2]}{len(it[1]) + 1}", listing)
    for name, written, result in re.findall(r"^(\w+)\(([^()]*)\) => (\w+)", listing, re.MULTILINE):
        arguments = tuple(filter(None, written.split(", ")))
        reals = [each.replace("int", "real") for each in arguments]
        is_like_one = result in reals and not name.endswith(("_lpdf", "_lpmf", "cdf"))
        found[name, f"@{reals.index(result) + 1}" if is_like_one else result].add(arguments)
    return found


def merged(rows):
    """Join the rows that differ in one argument only, which leaves a few of thousands."""
    rows = {tuple(frozenset([each]) for each in row) for row in rows}
    for at in range(max(map(len, rows))):
        groups = defaultdict(frozenset)
        for row in rows:
            if at < len(row):
                groups[row[:at], row[at + 1 :]] |= row[at]
        rows = {row for row in rows if at >= len(row)}
        rows |= {(*before, types, *after) for (before, after), types in groups.items()}
    return [" ".join("|".join(sorted(types)) for types in row) for row in rows]


names = defaultdict(list)
for (name, result), rows in sorted(listed().items()):
    for arguments in merged(rows):
        names[f"{arguments} > {result}".strip()].append(name)
lines = sorted(f"{' '.join(each)}: {signature}" for signature, each in names.items())
signatures.TABLE.write_text("\n".join(lines) + "\n", newline="\n")
