"""Finds a CmdStan that works: the user's own, or else the one that we install."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from stanmagic.errors import ToolchainError
from stanmagic.runtime import platforms
from stanmagic.runtime.platforms import Setup
from stanmagic.toolchain import compiler_choice, install
from stanmagic.toolchain.recipes import BuildRecipe, Installation, Unusable

OLDEST_CMDSTAN = (2, 35)
# A conda environment or a shell profile may have set these for some other compiler.
_COMPILER_VARIABLES = (
    *("CC", "CXX", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "LDLIBS"),
    *("CPATH", "CPLUS_INCLUDE_PATH", "MAKE"),
)
_USERS_SETUP = Setup("the compiler that its makefile names")


@dataclass(frozen=True)
class Toolchain:
    """A CmdStan, with a way to compile for it that was seen to work."""

    installation: Installation = field(repr=False)
    version: str
    recipe: BuildRecipe = field(repr=False)
    refused: Mapping[str, str]  # Why each better setup was passed over, by its name.

    @property
    def cmdstan(self) -> Path:
        return self.installation.cmdstan

    @property
    def managed(self) -> bool:
        """Whether stanmagic installed it."""
        return self.installation.prefix is not None

    @property
    def env(self) -> Mapping[str, str]:
        """The environment for its compiler, and for the programs that it builds."""
        return {**self.installation.env, **self.recipe.setup.env}

    @property
    def stanc(self) -> Path:
        return _stanc(self.cmdstan)

    def recipe_for(self, threads: bool) -> BuildRecipe:
        return self._threaded_recipe if threads else self.recipe

    def identity(self, threads: bool) -> tuple[object, ...]:
        """Return all that decides what it builds from a source file, for a cache key."""
        return str(self.cmdstan), self.version, self.recipe_for(threads)

    @cached_property
    def _threaded_recipe(self) -> BuildRecipe:
        try:
            return self.installation.recipe(self.recipe.setup, threads=True)
        except Unusable as error:
            raise ToolchainError(
                f"The CmdStan in {self.cmdstan} cannot build with threads: {error}.\n"
                "Run %stan_doctor."
            ) from None


# What this process has found. The user's depends on the environment, so that is in its key.
_ours: dict[Path, Toolchain] = {}
_users: dict[tuple[Path | str | None, ...], Toolchain | str] = {}


def require() -> Toolchain:
    """Return the toolchain to use, installing one if there is none."""
    return find() or require_ours()


def find() -> Toolchain | None:
    """Return the user's own CmdStan if it works, or else ours if it is installed, or None."""
    cmdstan = users_cmdstan()
    if cmdstan and isinstance(users_toolchain := try_users(cmdstan), Toolchain):
        return users_toolchain
    prefix = install.installed_prefix()
    return _managed_toolchain(prefix, afresh=False) if prefix else None


def require_ours(afresh: bool = False) -> Toolchain:
    """Return our own toolchain, installed if need be. `afresh` tests its compilers again."""
    if install.installed_prefix() is None and os.environ.get("STANMAGIC_AUTO_INSTALL") == "0":
        raise ToolchainError(
            "No working CmdStan was found, and STANMAGIC_AUTO_INSTALL=0 forbids installing one.\n"
            "Run this in a terminal:  stanmagic install"
        )
    return _managed_toolchain(install.install(), afresh)


def users_cmdstan() -> Path | None:
    """Return the CmdStan that cmdstanpy would use, if any.

    Asking cmdstanpy itself would set CMDSTAN in the kernel's environment.
    """
    if chosen := os.environ.get("CMDSTAN"):
        return Path(chosen).expanduser().resolve()
    folders = (Path.home() / ".cmdstan").glob("cmdstan-*")
    newest = max(folders, key=lambda folder: _numbers(folder.name), default=None)
    return newest and newest.resolve()


def try_users(cmdstan: Path, afresh: bool = False) -> Toolchain | str:
    """Return the toolchain at `cmdstan`, or why it cannot be used."""
    key = (cmdstan, *map(os.environ.get, ("PATH", *_COMPILER_VARIABLES)))
    if afresh or key not in _users:
        env = _with_path(os.environ, first=platforms.current().library_folders(cmdstan))
        try:
            _users[key] = _inspect(Installation(cmdstan, None, env), [_USERS_SETUP], afresh)
        except Unusable as error:
            _users[key] = str(error)
    return _users[key]


def _managed_toolchain(prefix: Path, afresh: bool) -> Toolchain:
    if afresh or prefix not in _ours:
        installation = managed_installation(prefix)
        try:
            setups = platforms.current().setups(installation.env)
            _ours[prefix] = _inspect(installation, setups, afresh)
        except Unusable as error:
            _ours.pop(prefix, None)
            raise ToolchainError(
                f"The Stan toolchain in {prefix} does not work: {error}.\n"
                "To replace it, run this in a terminal:  stanmagic install --force\n"
                "If that does not help, set CMDSTAN to the folder of a CmdStan of your own."
            ) from None
    return _ours[prefix]


def managed_installation(prefix: Path) -> Installation:
    """Return the CmdStan that we installed, with an environment free of other compilers."""
    platform = platforms.current()
    cmdstan = platform.cmdstan(prefix)
    env = _with_path(
        {name: value for name, value in os.environ.items() if name not in _COMPILER_VARIABLES},
        first=[*platform.library_folders(cmdstan), *platform.program_folders(prefix)],
        last=platform.system_folders(),
    )
    return Installation(cmdstan, prefix, env)


def _with_path(
    env: Mapping[str, str], first: Iterable[Path], last: Iterable[Path] = ()
) -> dict[str, str]:
    folders = [*map(str, first), env.get("PATH", ""), *map(str, last)]
    return {**env, "PATH": os.pathsep.join(filter(None, folders))}


def _inspect(installation: Installation, setups: Sequence[Setup], afresh: bool) -> Toolchain:
    answer = installation.output([str(_stanc(installation.cmdstan)), "--version"], installation.env)
    numbers = _numbers(answer.removeprefix("stanc3"))[:3]
    version = ".".join(map(str, numbers))
    if numbers < OLDEST_CMDSTAN:
        raise Unusable(f"it is version {version}, and we need 2.35 or later")
    choice = compiler_choice.choose(installation, setups, afresh)
    return Toolchain(installation, version, choice.recipe, choice.refused)


def _stanc(cmdstan: Path) -> Path:
    return cmdstan / "bin" / f"stanc{platforms.current().exe}"


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))
