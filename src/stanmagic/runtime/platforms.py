"""All that differs between Linux, macOS and Windows, except what guardian.py has to hold itself.

The settings are those of the activation scripts of conda-forge's packages, less what only their
own builds need. Each class can be made on any system, which is how the tests reach it.
"""

import json
import os
import platform
import re
import signal
import subprocess
import sys
import sysconfig
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from stanmagic.errors import ToolchainError

PREFIX = "@PREFIX@"  # Stands for our toolchain's folder, whose real name make could not carry.


@dataclass(frozen=True)
class Setup:
    """One way to compile: what to put in the environment, and what to tell make."""

    name: str
    env: Mapping[str, str] = field(default_factory=dict)
    make_variables: Mapping[str, str] = field(default_factory=dict)


_CONDA_TBB = {"TBB_INC": f"{PREFIX}/include", "TBB_LIB": f"{PREFIX}/lib"}


@dataclass(frozen=True)
class Platform(ABC):
    """An operating system on one processor. The defaults suit Unix.

    `prefix` is always the folder of the toolchain that we install.
    """

    processor: str  # The one that this Python was built for.

    exe = ""
    make_names: ClassVar[tuple[str, ...]] = ("make",)
    packages: ClassVar[tuple[str, ...]] = ()  # Besides CmdStan and what it brings.
    disk_needed = 2_500_000_000  # For the toolchain, its downloads and a precompiled header.

    @abstractmethod
    def obstacle(self) -> str | None:
        """Return why conda-forge's CmdStan cannot be installed here and what to do, or None."""

    @abstractmethod
    def setups(self, env: Mapping[str, str]) -> list[Setup]:
        """Return the ways to compile, best first."""

    def cmdstan(self, prefix: Path) -> Path:
        return prefix / "bin/cmdstan"

    def program_folders(self, prefix: Path) -> list[Path]:
        return [prefix / "bin"]

    def system_folders(self) -> list[Path]:
        """Return the folders of the makefile's uname and grep, which a kernel's PATH may lack."""
        return [Path("/usr/bin"), Path("/bin")]

    def library_folders(self, cmdstan: Path) -> list[Path]:
        """Return the folders that have to be on PATH for a built model to start."""
        return []

    def repair(self, prefix: Path) -> None:
        """Mend what the packages get wrong as they are unpacked."""
        return

    def process_options(self, group: int) -> dict[str, Any]:
        """Return Popen's options for a child that a Stop meant for another cell will not hit."""
        return {"process_group": group}


class Linux(Platform):
    packages = ("clangxx=21",)  # CmdStan brings g++, but clang builds sooner.

    def obstacle(self) -> str | None:
        if self.processor in ("x86_64", "aarch64", "ppc64le"):
            return None
        return (
            f"conda-forge has no CmdStan for this processor ({self.processor}). "
            "Build one yourself, and set CMDSTAN to its folder."
        )

    def setups(self, env: Mapping[str, str]) -> list[Setup]:
        target = f"{self.processor.replace('ppc', 'powerpc')}-conda-linux-gnu"
        clang = {
            "CXX": "clang++",
            # With its default inlining a gradient takes 10-35% longer than with g++.
            "CXXFLAGS": "-DNDEBUG -fvisibility=hidden -fno-math-errno -fno-slp-vectorize "
            "-mllvm -inline-threshold=600",
            # Its own configuration file cannot link from a folder with a comma in its name.
            "LDFLAGS": f"--no-default-config --sysroot={PREFIX}/{target}/sysroot",
        }
        gcc = {"CXX": f"{target}-g++", "CXXFLAGS": "-DNDEBUG"}
        return [
            Setup("conda-forge's clang", clang, _CONDA_TBB),
            Setup("conda-forge's g++", gcc, _CONDA_TBB),
        ]


class MacOS(Platform):
    packages = ("clangxx=19",)  # The version that CmdStan asks for, by the name that we call.
    apples_compiler = "/usr/bin/clang++"

    def obstacle(self) -> str | None:
        return None

    def setups(self, env: Mapping[str, str]) -> list[Setup]:
        """Return conda-forge's clang with each SDK, and then Apple's clang.

        conda-forge's linker cannot always read the newest SDK. Apple's own always can.
        """
        default = _default_sdk(env)
        others = sorted(default.parent.glob("MacOSX*.sdk"), key=_sdk_version, reverse=True)
        chosen = [Path(env["SDKROOT"])] if env.get("SDKROOT") else []
        sdks = dict.fromkeys(sdk.resolve() for sdk in [*chosen, default, *others])

        def setup(name: str, compiler: str, sdk: Path) -> Setup:
            version = ".".join(map(str, _sdk_version(sdk))) or sdk.name
            # Under Rosetta the packages are Intel's, and Apple's compiler has to be told so.
            flags = f"-DNDEBUG -stdlib=libc++ -arch {self.processor}"
            variables = {"CXX": compiler, "CXXFLAGS": flags, "SDKROOT": str(sdk)}
            return Setup(f"{name} with the macOS {version} SDK", variables, _CONDA_TBB)

        return [
            *(setup("conda-forge's clang", "clang++", sdk) for sdk in sdks),
            setup("Apple's clang", self.apples_compiler, default.resolve()),
        ]


def _default_sdk(env: Mapping[str, str]) -> Path:
    command = ["xcrun", "--sdk", "macosx", "--show-sdk-path"]
    try:
        answer = subprocess.check_output(command, env=env, stderr=subprocess.PIPE, text=True)
    except (OSError, subprocess.CalledProcessError) as error:
        complaint = " ".join(str(getattr(error, "stderr", error)).split())
        raise ToolchainError(
            f"Building a model needs Apple's system headers, and xcrun found none ({complaint}).\n"
            "Run this in a terminal, then try again:  xcode-select --install"
        ) from None
    return Path(answer.strip())


def _sdk_version(sdk: Path) -> tuple[int, ...]:
    """Return the version in an SDK's settings, since in Xcode its folder's name has no number."""
    try:
        settings = json.loads((sdk / "SDKSettings.json").read_bytes())
        return tuple(map(int, settings["Version"].split(".")))
    except (OSError, ValueError, KeyError):
        return ()


class Windows(Platform):
    exe = ".exe"
    make_names = ("make", "mingw32-make")  # RTools 4.0 has the second.
    disk_needed = 3_500_000_000  # g++'s precompiled header alone takes 1 GB.

    def obstacle(self) -> str | None:
        if self.processor == "amd64":
            return None
        return (
            f"conda-forge's CmdStan for Windows needs x64 Python, and this is {self.processor}. "
            "Install x64 Python, which Windows 11 also runs on Arm, and install stanmagic there."
        )

    def setups(self, env: Mapping[str, str]) -> list[Setup]:
        return [
            Setup("conda-forge's g++", {"CXX": "x86_64-w64-mingw32-g++", "CXXFLAGS": "-DNDEBUG"})
        ]

    def cmdstan(self, prefix: Path) -> Path:
        return prefix / "Library/bin/cmdstan"

    def program_folders(self, prefix: Path) -> list[Path]:
        return [prefix / "Library/bin", prefix / "Library/usr/bin", prefix / "bin"]

    def system_folders(self) -> list[Path]:
        return [Path(os.environ.get("SYSTEMROOT", "C:/Windows"), "System32")]  # For findstr.

    def library_folders(self, cmdstan: Path) -> list[Path]:
        return [cmdstan / "stan/lib/stan_math/lib/tbb"]

    def repair(self, prefix: Path) -> None:
        """Escape any space in the mount through which MSYS2's make reaches CmdStan."""
        table = prefix / "Library/etc/fstab"
        folder = re.compile(rb"^.+(?= /conda_bin )", re.MULTILINE)
        escaped = folder.sub(lambda match: match[0].replace(b" ", rb"\040"), table.read_bytes())
        table.write_bytes(escaped)

    def process_options(self, group: int) -> dict[str, Any]:
        new_process_group, no_window = 0x200, 0x8000000  # subprocess names them only on Windows.
        return {"creationflags": new_process_group | no_window}


def current() -> Platform:
    if sys.platform == "win32":
        # platform.machine() can say ARM64 for an x64 Python that Windows emulates.
        return Windows(sysconfig.get_platform().removeprefix("win-"))
    return (MacOS if sys.platform == "darwin" else Linux)(platform.machine())


class Crash(NamedTuple):
    """The signal or status with which the system ended a process, and its likely cause."""

    name: str
    cause: Literal["memory", "fault", "other"]


_WINDOWS_STATUSES = {
    0xC0000005: Crash("access violation", "fault"),
    0xC00000FD: Crash("stack overflow", "fault"),
    0xC0000017: Crash("no memory", "memory"),
    0xC000012D: Crash("the paging file is full", "memory"),
    0xC0000135: Crash("a DLL is missing", "other"),
    0xC0000139: Crash("a DLL is of the wrong version", "other"),
}


def crash(exit_code: int) -> Crash | None:
    """Return the signal (Unix) or status (Windows) that ended a process, or None if it exited."""
    if exit_code >= 0xC0000000:
        return _WINDOWS_STATUSES.get(exit_code, Crash(f"status 0x{exit_code:X}", "other"))
    if exit_code >= 0:
        return None
    names = {member.value: member.name for member in signal.Signals}
    name = names.get(-exit_code, f"signal {-exit_code}")
    if name == "SIGKILL":
        return Crash(name, "memory")
    return Crash(name, "fault" if name in ("SIGSEGV", "SIGBUS") else "other")
