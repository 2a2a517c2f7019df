"""Learns from CmdStan's makefile how it compiles and links.

We then run the compiler ourselves: make cannot handle a path with a space in it, and would build
into an installation that may be shared or read-only.
"""

import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from stanmagic.runtime import platforms
from stanmagic.runtime.platforms import PREFIX, Setup

_HERE = "@CMDSTAN@"
_QUESTIONS = {
    "compile": "$(COMPILE.cpp) $(CXXFLAGS_PROGRAM)",
    "link": "$(LINK.cpp)",
    "main": "$(CMDSTAN_MAIN_O)",
    "libraries": "$(LDLIBS) $(SUNDIALS_TARGETS) $(MPI_TARGETS) $(TBB_TARGETS)",
}
# make's own name for CmdStan's folder is taken out, and ours is put in later. Under MSYS2 it is
# /conda_bin/cmdstan or /c/Users/..., which a native compiler cannot open.
_MAKEFILE = ".DEFAULT_GOAL := stanmagic-recipe\nstanmagic-recipe:\n\t@:" + "".join(
    f"$(info {key}: $(subst $(CURDIR)/,{_HERE}/,{value}))" for key, value in _QUESTIONS.items()
)


class Unusable(Exception):
    """A CmdStan or a setup that does not work. The message says why, as a clause."""


@dataclass(frozen=True)
class BuildRecipe:
    """The commands that compile and link a model. They are run in CmdStan's folder."""

    compile: tuple[str, ...]
    link: tuple[str, ...]
    main: str  # CmdStan's own object file.
    libraries: tuple[str, ...]
    compiler: str  # What it says its version is.
    compiler_bytes: int  # Tells apart two builds of one version.
    setup: Setup

    def __repr__(self) -> str:
        # Every cached build is named by a hash of this text, so any change to it discards them all.
        values = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"Recipe({values})"

    @property
    def is_clang(self) -> bool:
        return "clang" in self.compiler


@dataclass(frozen=True)
class Installation:
    """A CmdStan on disk, and the environment in which its programs run."""

    cmdstan: Path
    prefix: Path | None  # Of the toolchain around it, if we installed that.
    env: Mapping[str, str]

    def recipe(self, setup: Setup, threads: bool = False) -> BuildRecipe:
        """Ask the makefile for its commands under this setup, and return them."""
        env = {**self.env, **setup.env}
        names = [env["MAKE"]] if env.get("MAKE") else platforms.current().make_names
        variables = {
            "PRECOMPILED_HEADERS": "false",
            "MAKE": "make",  # On Windows the makefile stops if make's own path has a space in it.
            **({"STAN_THREADS": "true"} if threads else {}),
            **setup.make_variables,
        }
        # Given a goal by name, make would first update its lists of headers, with the compiler.
        command = [_find_program(names, env), "-s", "-f", "makefile", "-f", "-"]
        command += [f"{name}={value}" for name, value in variables.items()]
        answer = self.output(command, env, _MAKEFILE + "\n")
        words = {key: self._words(answer, key) for key in _QUESTIONS}
        compiler = _find_program(words["compile"][:1], env)
        return BuildRecipe(
            compile=(compiler, *words["compile"][1:]),
            link=(compiler, *words["link"][1:]),
            main=words["main"][0],
            libraries=tuple(words["libraries"]),
            compiler=self.output([compiler, "--version"], env).partition("\n")[0].strip(),
            compiler_bytes=Path(compiler).stat().st_size,
            setup=setup,
        )

    def _words(self, answer: str, key: str) -> list[str]:
        line = answer.partition(f"{key}: ")[2].partition("\n")[0]
        if not line.strip():
            raise Unusable(f"its makefile gave no {key} command")
        here, prefix = self.cmdstan.as_posix(), self.prefix.as_posix() if self.prefix else PREFIX
        return [
            part.replace(_HERE, here).replace(PREFIX, prefix)
            for word in shlex.split(line)
            for part in _linker_words(word)
        ]

    def output(self, command: list[str], env: Mapping[str, str], stdin: str = "") -> str:
        """Run a command in CmdStan's folder, and return its output. Raise Unusable if it fails."""
        name = Path(command[0]).name
        try:
            # As bytes, so that Windows does not change the line endings of `stdin`.
            result = subprocess.run(
                command, cwd=self.cmdstan, env=env, input=stdin.encode(), capture_output=True
            )
        except OSError as error:
            raise Unusable(f"{name} cannot be run ({error.strerror})") from None
        if result.returncode != 0:
            errors = result.stderr.decode(errors="replace").strip()[-300:]
            raise Unusable(f"{name} failed ({errors or f'exit code {result.returncode}'})")
        return result.stdout.decode(errors="replace")


def _linker_words(word: str) -> list[str]:
    """Spell out -Wl,a,b, so that a comma in a folder's name is not taken for a separator."""
    if not word.startswith("-Wl,"):
        return [word]
    return [part for option in word.split(",")[1:] for part in ("-Xlinker", option)]


def _find_program(names: Sequence[str], env: Mapping[str, str]) -> str:
    for name in names:
        if path := shutil.which(name, path=env.get("PATH")):
            return path
    raise Unusable(f"the program {names[0]} is not installed")
