"""The commands that we would give on Windows and macOS, from Stan's real makefiles."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

import stanmagic
from stanmagic.engine.executable import Executable
from stanmagic.engine.stan_process import StanProcess
from stanmagic.lang import read_program
from stanmagic.runtime import platforms, processes
from stanmagic.runtime.platforms import Setup
from stanmagic.toolchain import cache, compiler_errors, discovery
from stanmagic.toolchain.recipes import Installation

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Linux acts the other systems.")

MATH = "stan/lib/stan_math"
# What conda-forge's recipe for each system writes into make/local.
WINDOWS_LOCAL = "TBB_CXX_TYPE=gcc\nCXXFLAGS+=-Wno-misleading-indentation\nPRECOMPILED_HEADERS=false"
MAC_LOCAL = """TBB_CXX_TYPE=clang
TBB_INTERFACE_NEW=true
TBB_INC={0}/include/
TBB_LIB={0}/lib/
PRECOMPILED_HEADERS=false
LDFLAGS+=-pthread"""
# MSYS2 has its own name for the folder, as /conda_bin/cmdstan or /c/Users/... A link acts that:
# we know the folder by the link, and make by where it leads.
MSYS2 = "conda_bin"


@pytest.fixture
def makefiles(prefix):
    """Copy CmdStan's makefiles to a folder, since as Windows they leave a note beside them."""

    def copy(folder, local=""):
        source = platforms.Linux("x86_64").cmdstan(prefix)
        for name in ("make", f"{MATH}/make"):
            shutil.copytree(source / name, folder / name)
        shutil.copy(source / "makefile", folder)
        (folder / "src/cmdstan").mkdir(parents=True)
        for name in ("main.cpp", "stansummary.cpp"):
            (folder / "src/cmdstan" / name).touch()
        (folder / "make/local").write_text(f"{local}\n")
        return folder

    return copy


@pytest.fixture
def act(monkeypatch, new_kernel):
    def become(platform):
        monkeypatch.setattr(platforms, "current", lambda: platform)
        return platform

    return become


@pytest.fixture
def windows_tools(prefix, script, monkeypatch):
    """Put make, the shell and a compiler that is only asked questions into a folder."""

    def put(folder, compiler, make="make"):
        script(folder / compiler, 'case "$1" in -E) echo "#define _UCRT";; *) echo 14.3.0;; esac')
        script(folder / "findstr", 'exec grep "$@"')
        (folder / "sh.exe").symlink_to("/bin/sh")
        (folder / make).symlink_to(prefix / "bin/make")
        for name in ("cut", "grep", "sh"):
            (folder / name).symlink_to(shutil.which(name))
        monkeypatch.setenv("OS", "Windows_NT")

    return put


def everything(recipe):
    return [*recipe.compile, *recipe.link, recipe.main, *recipe.libraries]


def after(option, words):
    """The values of a linker's option, which come as -Xlinker OPTION -Xlinker VALUE."""
    return [words[at + 2] for at, word in enumerate(words) if word == option]


def assert_is_for_windows(recipe, cmdstan):
    assert {"-m64", "-D_USE_MATH_DEFINES", "-D_UCRT"} <= set(recipe.compile)
    assert f"{MATH}/lib/tbb/tbb.dll" in recipe.libraries
    assert after("-L", recipe.link) == [f"{cmdstan}/{MATH}/lib/tbb"]
    assert not [word for word in everything(recipe) if MSYS2 in word or "@" in word]
    absolute = {word for word in everything(recipe) if word.startswith("/")}
    assert absolute == {recipe.compile[0], f"{cmdstan}/{MATH}/lib/tbb"}
    assert "-rpath" not in recipe.link


@pytest.mark.parametrize("threads", [False, True])
def test_ours_on_windows(act, makefiles, windows_tools, tmp_path, threads):
    windows, prefix = act(platforms.Windows("amd64")), tmp_path / "Users/Zoë O'Lee, (2)/stan"
    windows_tools(prefix / "Library/bin", "x86_64-w64-mingw32-g++")
    cmdstan = windows.cmdstan(prefix)
    cmdstan.symlink_to(makefiles(tmp_path / MSYS2 / "cmdstan", WINDOWS_LOCAL))
    installation = discovery.managed_installation(prefix)
    (setup,) = windows.setups(installation.env)
    recipe = installation.recipe(setup, threads)
    assert_is_for_windows(recipe, cmdstan)
    assert recipe.compile[0] == recipe.link[0] == f"{prefix}/Library/bin/x86_64-w64-mingw32-g++"
    assert ("-DSTAN_THREADS" in recipe.compile) == threads
    assert recipe.main == f"src/cmdstan/main{'_threads' * threads}.o"
    path = installation.env["PATH"].split(os.pathsep)
    assert path[0] == f"{cmdstan}/{MATH}/lib/tbb" and path[-1].endswith("System32")


@pytest.mark.parametrize("make", ["make", "mingw32-make"])
def test_a_users_own_on_windows_with_rtools(act, makefiles, windows_tools, tmp_path, make):
    act(platforms.Windows("amd64"))
    rtools, cmdstan = tmp_path / "Program Files (x86)/rtools", tmp_path / "Ann Lee"
    windows_tools(rtools, "g++", make)
    cmdstan.symlink_to(makefiles(tmp_path / MSYS2 / "Users/Ann Lee", "CXXFLAGS += -march=native"))
    env = {"PATH": str(rtools), "OS": "Windows_NT"}
    recipe = Installation(cmdstan, None, env).recipe(Setup("theirs"))
    assert_is_for_windows(recipe, cmdstan)
    assert recipe.compile[0] == str(rtools / "g++") and "-march=native" in recipe.compile


def test_a_space_in_the_prefix_is_escaped_in_fstab(tmp_path):
    rest = b"# A comment\r\nnone / cygdrive binary,posix=0,noacl,user 0 0\n"
    table = tmp_path / "Library/etc/fstab"
    table.parent.mkdir(parents=True)
    table.write_bytes(rest + "C:/Users/Zoë van Lee/Library/bin /conda_bin ntfs auto\n".encode())
    mount = r"C:/Users/Zoë\040van\040Lee/Library/bin /conda_bin ntfs auto"
    for _ in range(2):
        platforms.Windows("amd64").repair(tmp_path)
        assert table.read_bytes() == rest + mount.encode() + b"\n"


@pytest.fixture
def mac(act, script, tmp_path, monkeypatch):
    """A Mac with three SDKs, laid out as Apple's command line tools have them."""
    sdks, tools = tmp_path / "SDKs", tmp_path / "usr/bin"
    for version in ("15.4", "26.5", "27.0"):
        sdk = sdks / f"MacOSX{version}.sdk"
        sdk.mkdir(parents=True)
        (sdk / "SDKSettings.json").write_text(json.dumps({"Version": version}))
        (sdks / f"MacOSX{version[:2]}.sdk").symlink_to(sdk)
    (sdks / "MacOSX.sdk").symlink_to(sdk)
    script(tools / "uname", "echo Darwin")
    script(tools / "xcrun", f"echo '{sdks}/MacOSX.sdk'")
    apples = script(tools / "clang++", "echo Apple clang version 21.0.0")
    monkeypatch.setattr(platforms.MacOS, "apples_compiler", str(apples))
    monkeypatch.setenv("PATH", f"{tools}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("SDKROOT", raising=False)
    return act(platforms.MacOS("arm64"))


def test_ours_on_a_mac(mac, prefix, makefiles, script, tmp_path):
    ours = tmp_path / "Users/Zoë O'Lee, (2)/stan"
    condas = script(ours / "bin/clang++", "echo clang version 19.1.7")
    (ours / "bin/make").symlink_to(prefix / "bin/make")
    makefiles(mac.cmdstan(ours), MAC_LOCAL.format(ours))
    installation = discovery.managed_installation(ours)
    recipes = [installation.recipe(setup) for setup in mac.setups(installation.env)]
    assert [(each.compile[0], Path(each.setup.env["SDKROOT"]).name) for each in recipes] == [
        (str(condas), "MacOSX27.0.sdk"),
        (str(condas), "MacOSX26.5.sdk"),
        (str(condas), "MacOSX15.4.sdk"),
        (mac.apples_compiler, "MacOSX27.0.sdk"),
    ]
    for recipe in recipes:
        assert recipe.is_clang and "-Wno-tautological-compare" in recipe.compile  # Darwin's own.
        assert after("-L", recipe.link) == after("-rpath", recipe.link) == [f"{ours}/lib"]
        assert f"{ours}/include" in recipe.compile and "-ltbb" in recipe.libraries
        assert "-arch arm64" in " ".join(recipe.compile) and "-arch arm64" in " ".join(recipe.link)
        assert "--disable-new-dtags" not in recipe.link  # Apple's linker stops at it.
    assert any(package.startswith("clangxx=") for package in mac.packages)


def test_a_users_own_on_a_mac(mac, prefix, makefiles, tmp_path):
    cmdstan = makefiles(tmp_path / "Lee, Ann/cmdstan")
    env = {"PATH": os.environ["PATH"], "MAKE": str(prefix / "bin/make")}
    recipe = Installation(cmdstan, None, env).recipe(Setup("theirs"))
    assert recipe.compile[0] == mac.apples_compiler
    assert after("-rpath", recipe.link) == [f"{cmdstan}/{MATH}/lib/tbb"]
    assert f"{MATH}/lib/tbb/libtbbmalloc_proxy.dylib" in recipe.libraries


def test_asking_make_compiles_nothing(prefix, makefiles, wrapper, tmp_path):
    cmdstan, compiler = makefiles(tmp_path / "cmdstan"), wrapper(tmp_path / "g++", "/bin/echo")
    env = {"PATH": os.environ["PATH"], "MAKE": str(prefix / "bin/make"), "CXX": str(compiler)}
    assert Installation(cmdstan, None, env).recipe(Setup("theirs")).compile[0] == str(compiler)
    assert ".cpp" not in (tmp_path / "g++.log").read_text()


def test_the_users_sdk_is_tried_first(mac, tmp_path):
    setups = mac.setups(os.environ | {"SDKROOT": str(tmp_path / "SDKs/MacOSX15.sdk")})
    assert [setup.name.split()[-2] for setup in setups] == ["15.4", "27.0", "26.5", "27.0"]


def test_a_mac_without_apples_tools_is_told_how_to_get_them(mac, script, tmp_path):
    script(tmp_path / "usr/bin/xcrun", "echo invalid active developer path >&2; exit 1")
    with pytest.raises(stanmagic.ToolchainError, match=r"(?s)developer path.*select --install"):
        mac.setups(os.environ)


@pytest.mark.parametrize(
    ("platform", "advice"),
    [
        (platforms.Windows("arm64"), "Install x64 Python"),
        (platforms.Windows("win32"), "Install x64 Python"),
        (platforms.Linux("armv7l"), "set CMDSTAN"),
    ],
)
def test_a_processor_with_no_cmdstan_is_told_so(act, tmp_path, monkeypatch, platform, advice):
    act(platform)
    monkeypatch.setenv("STANMAGIC_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(discovery, "users_cmdstan", lambda: None)
    with pytest.raises(stanmagic.ToolchainError, match=f"{platform.processor}.*{advice}"):
        discovery.require()
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize(
    ("exit_code", "words"),
    [
        (-11, ["SIGSEGV", "empty vector"]),
        (3221225477, ["access violation", "empty vector"]),
        (3221225725, ["stack overflow", "calls itself"]),
        (-9, ["SIGKILL", "Lack of memory"]),
        (3221225495, ["no memory", "Lack of memory"]),
        (3221225781, ["DLL is missing"]),
        (3221226505, ["0xC0000409"]),
        (70, ["exit code 70"]),
    ],
)
def test_a_crash_gets_the_same_advice_on_every_system(tmp_path, exit_code, words):
    program = read_program("")
    chain = StanProcess(Executable(tmp_path, {}, program.plain, program), [], tmp_path)
    chain.exit_code = exit_code
    assert [word for word in words if word not in chain.failure()] == []


def test_a_compiler_short_of_memory_or_disk_on_windows_is_not_blamed():
    assert "lack of memory" in str(compiler_errors.failure(0xC000012D, ""))
    assert "disk filled" in str(compiler_errors.failure(1, "There is not enough space on the disk"))


def test_other_programs_get_real_paths(tmp_path, monkeypatch):
    """A link acts the AppData that only the Microsoft Store's Python sees."""
    private, seen = tmp_path / "LocalCache", tmp_path / "AppData"
    private.mkdir()
    seen.symlink_to(private)
    monkeypatch.setenv("STANMAGIC_HOME", str(seen / "stanmagic"))
    name = cache.entry_name("model", 1)
    paths = [cache.create(name, Path.touch), cache.lookup(name), cache.folder()]
    with processes.scratch(seen) as folder:
        assert all(path.is_relative_to(private) for path in [*paths, folder])
