"""Finds the first setup that can compile, link and run a tiny program, and remembers it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from stanmagic.errors import ToolchainError
from stanmagic.runtime import platforms, processes, progress
from stanmagic.runtime.platforms import Setup
from stanmagic.toolchain import cache, compiler_errors
from stanmagic.toolchain.recipes import BuildRecipe, Installation, Unusable

MODEL_HEADER = "stan/src/stan/model/model_header.hpp"
# It needs what every model needs of the system: the C++ library, exceptions and TBB.
_PROGRAM = """
#include <cmath>
#include <cstdio>
#include <stdexcept>
extern "C" int TBB_runtime_interface_version();
int main() {
  try {
    throw std::domain_error("caught");
  } catch (const std::exception& error) {
    std::printf("%s %.0f", error.what(), std::exp(TBB_runtime_interface_version() < 0));
  }
}
"""
_ANSWER = "caught 1"


@dataclass(frozen=True)
class CompilerChoice:
    """The first way to compile that works."""

    recipe: BuildRecipe
    refused: dict[str, str]  # Why each better setup was passed over, by its name.


def choose(
    installation: Installation, setups: Sequence[Setup], afresh: bool = False
) -> CompilerChoice:
    """Return the first of `setups` that works, or raise Unusable with the reason for each.

    `afresh` trusts nothing remembered, and has the test program include all of Stan's library.
    """
    # With a new SDK the setups differ, and so are tried again.
    note = cache.entry_name("setup", str(installation.cmdstan), setups, suffix=".json")
    if not afresh and (choice := _earlier_choice(note, installation, setups)):
        return choice
    refused: dict[str, str] = {}
    with progress.showing() as show:
        for setup in setups:
            show(partial(_tasks, setup))
            try:
                recipe = _recipe_if_built(installation, setup)
                _build_test_program(installation, recipe, with_stan=afresh)
            except Unusable as error:
                refused[setup.name] = str(error)
            else:
                record = {"setup": setup.name, "recipe": _fingerprint(recipe), "refused": refused}
                cache.write_note(note, json.dumps(record))
                return CompilerChoice(recipe, refused)
    cache.remove_notes(note)
    raise Unusable("; ".join(f"with {name}, {reason}" for name, reason in refused.items()))


def _tasks(setup: Setup) -> list[progress.Task]:
    return [progress.Task("Testing the C++ compiler", setup.name)]


def _earlier_choice(
    note: str, installation: Installation, setups: Sequence[Setup]
) -> CompilerChoice | None:
    """Return the setup that worked before, if its compiler and commands are still the same."""
    try:
        record = json.loads(cache.read_note(note) or "")
        recipe = _recipe_if_built(
            installation, {setup.name: setup for setup in setups}[record["setup"]]
        )
        is_unchanged = record["recipe"] == _fingerprint(recipe)
        return CompilerChoice(recipe, record["refused"]) if is_unchanged else None
    except (ValueError, KeyError, Unusable):
        return None


def _fingerprint(recipe: BuildRecipe) -> str:
    return cache.entry_name("recipe", recipe)


def _recipe_if_built(installation: Installation, setup: Setup) -> BuildRecipe:
    recipe = installation.recipe(setup)
    for needed in (recipe.main, *(part for part in recipe.libraries if not part.startswith("-"))):
        if not (installation.cmdstan / needed).exists():
            raise Unusable(f"it has not been built ({needed} is missing)")
    return recipe


def _build_test_program(installation: Installation, recipe: BuildRecipe, with_stan: bool) -> None:
    """Compile, link and run the test program, and raise Unusable if any step fails."""
    env = {**installation.env, **recipe.setup.env}

    def run(step: str, *command: str) -> str:
        try:
            exit_code, output = processes.complete(command, installation.cmdstan, env)
        except OSError as error:
            raise Unusable(f"a test program could not be {step} ({error.strerror})") from None
        if exit_code == 0:
            return output
        failure = compiler_errors.failure(exit_code, output)
        if isinstance(failure, ToolchainError):
            raise failure
        raise Unusable(f"a test program could not be {step} ({failure})")

    try:
        # Where the models go, since the system's temporary folder may forbid running programs.
        with processes.scratch(cache.folder()) as folder:
            source, code = folder / "probe.cpp", str(folder / "probe.o")
            program = str(folder / f"probe{platforms.current().exe}")
            source.write_text(_PROGRAM)
            library = ["-include", MODEL_HEADER] if with_stan else []
            run("compiled", *recipe.compile, *library, str(source), "-o", code)
            run("linked", *recipe.link, code, *recipe.libraries, "-o", program)
            answer = run("run", program)
    except OSError as error:
        raise ToolchainError(
            f"The C++ compiler could not be tested: {error}.\n"
            "Free some space, or set STANMAGIC_HOME to a folder that you can write to."
        ) from None
    if _ANSWER not in answer:
        raise Unusable(f"a test program gave a wrong answer ({answer.strip()[:100]!r})")
