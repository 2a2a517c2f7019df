"""A compiler that refuses: the next way is tried, remembered, and shown by the doctor."""

import json
import shutil
import sys
from types import SimpleNamespace

import pytest

import stanmagic
from stanmagic import Model, doctor
from stanmagic.cli import main
from stanmagic.runtime import platforms
from stanmagic.toolchain import cache, discovery, header

pytestmark = [
    pytest.mark.once,
    pytest.mark.skipif(sys.platform != "linux", reason="It wraps Linux's compilers."),
]

NO_LINK = 'case "$*" in *-ltbb*) echo "ld: cannot find crt1.o"; exit 1;; esac'
NO_HEADER = (
    'case "$*" in *c++-header*) echo "internal compiler error: in gt_pch_save"; exit 1; esac'
)
# To compile a model takes long, and is not at stake here. One file stands in for each product.
QUICK = 'case "$*" in *.hpp\\ *|*model.o*) for last; do :; done; echo made >"$last"; exit; esac'
# The model has to read all of Stan's library, so the test program before it need not.
READS_STAN_ONCE = (
    'case "$*" in *probe.cpp*) for a; do shift; '
    'case $a in *model_header.hpp) a=cmath;; esac; set -- "$@" "$a"; done;; esac'
)


@pytest.fixture
def compilers(prefix, wrapper, new_kernel, tmp_path, monkeypatch):
    """An empty home whose toolchain finds our wrappers ahead of its own compilers."""
    home, folder = tmp_path / "home", tmp_path / "bin"
    home.mkdir()
    (home / prefix.name).symlink_to(prefix)
    monkeypatch.setenv("STANMAGIC_HOME", str(home))
    monkeypatch.setattr(discovery, "users_cmdstan", lambda: None)
    monkeypatch.setattr(platforms.Platform, "program_folders", lambda _, at: [folder, at / "bin"])
    names = {"clang": "clang++", "gcc": next(prefix.glob("bin/*-g++")).name}

    def wrap(which, first=""):
        return wrapper(folder / names[which], prefix / "bin" / names[which], first)

    def calls(which, word):
        log = folder / f"{names[which]}.log"
        return [line for line in log.read_text().splitlines() if word in line]

    return SimpleNamespace(wrap=wrap, calls=calls)


def test_the_next_compiler_is_tried_and_remembered(compilers, new_kernel):
    compilers.wrap("clang", NO_LINK)
    compilers.wrap("gcc")
    for _ in range(2):
        tools = discovery.require()
        assert tools.recipe.setup.name == "conda-forge's g++" and not tools.recipe.is_clang
        assert not tools.recipe_for(threads=True).is_clang
        assert tools.refused == {
            "conda-forge's clang": "a test program could not be linked (ld: cannot find crt1.o)"
        }
        new_kernel()
    assert (
        len(compilers.calls("clang", "probe.cpp")) == len(compilers.calls("gcc", "probe.cpp")) == 1
    )


def test_a_compiler_that_has_changed_is_tested_again(compilers, new_kernel):
    compilers.wrap("clang")
    assert discovery.require().recipe.is_clang
    compilers.wrap("clang", NO_LINK)
    new_kernel()
    assert not discovery.require().recipe.is_clang


def test_a_program_that_links_but_cannot_start_does_not_count(compilers):
    broken = 'printf "#!/bin/sh\\necho no libtbb; exit 127" >"$last"; chmod +x "$last"; exit'
    compilers.wrap("clang", f'case "$*" in *-ltbb*) for last; do :; done; {broken};; esac')
    assert list(discovery.require().refused.values()) == [
        "a test program could not be run (no libtbb)"
    ]


def test_when_nothing_works_every_reason_is_given(compilers):
    compilers.wrap("clang", NO_LINK)
    compilers.wrap("gcc", 'case "$*" in *probe.cpp*) echo "error: no cmath"; exit 1;; esac')
    expected = r"(?s)clang.*linked \(ld: cannot.*g\+\+.*compiled \(error: no cmath.*install --force"
    with pytest.raises(stanmagic.ToolchainError, match=expected):
        discovery.require()


def test_lack_of_memory_is_not_held_against_a_compiler(compilers, tmp_path):
    short = tmp_path / "short"
    short.touch()
    compilers.wrap("clang", f'case "$*" in *probe.cpp*) [ -e "{short}" ] && kill -9 $$;; esac')
    with pytest.raises(stanmagic.ToolchainError, match="lack of memory"):
        discovery.require()
    short.unlink()
    assert discovery.require().recipe.is_clang


def test_a_mac_tries_older_sdks_and_then_apples_compiler(
    compilers, prefix, wrapper, script, new_kernel, tmp_path, monkeypatch
):
    def add_sdk(version):
        sdk = tmp_path / f"MacOSX{version}.sdk"
        sdk.mkdir()
        (sdk / "SDKSettings.json").write_text(json.dumps({"Version": version}))
        script(tmp_path / "bin/xcrun", f"echo '{sdk}'")
        new_kernel()
        return sdk

    # Linux's g++ does the work, without the two options that only a Mac knows.
    gcc = next(prefix.glob("bin/*-g++"))
    as_linux = (
        'for a; do shift; case $a in -stdlib=*|-arch|arm64) ;; *) set -- "$@" "$a"; esac; done'
    )
    unreadable = (
        'case "$SDKROOT $*" in *X27*-ltbb*) echo "ld: malformed libSystem.tbd"; exit 1; esac'
    )
    wrapper(tmp_path / "bin/clang++", gcc, f"{as_linux}\n{unreadable}")
    apples = wrapper(tmp_path / "apple/clang++", gcc, as_linux)
    monkeypatch.setattr(platforms.MacOS, "apples_compiler", str(apples))
    monkeypatch.setattr(platforms, "current", lambda: platforms.MacOS("arm64"))
    monkeypatch.delenv("SDKROOT", raising=False)

    older = add_sdk("26.5")
    assert discovery.require().refused == {}
    add_sdk("27.0")
    tools = discovery.require()
    assert tools.env["SDKROOT"] == str(older)
    assert "libSystem.tbd" in tools.refused["conda-forge's clang with the macOS 27.0 SDK"]
    shutil.rmtree(older)
    new_kernel()
    assert discovery.require().recipe.setup.name == "Apple's clang with the macOS 27.0 SDK"


def test_a_users_cmdstan_that_cannot_link_is_passed_over(compilers, prefix, monkeypatch):
    monkeypatch.setenv("CXX", str(compilers.wrap("gcc", NO_LINK)))
    monkeypatch.setenv("MAKE", str(prefix / "bin/make"))
    monkeypatch.setattr(discovery, "users_cmdstan", lambda: prefix / "bin/cmdstan")
    assert discovery.require().managed
    assert "ld: cannot find crt1.o" in discovery.try_users(prefix / "bin/cmdstan")


def test_the_doctor_finds_a_way_that_works_and_shows_it(compilers, new_kernel):
    """Here the build is real: clang cannot read Stan, and g++ fits the model without a header."""
    no_stan = 'case "$*" in *model_header*) echo "error: no member named isnan"; exit 1;; esac'
    compilers.wrap("clang", no_stan)
    compilers.wrap("gcc", f"{NO_HEADER}\n{READS_STAN_ONCE}")
    assert discovery.require().recipe.is_clang
    report = "\n".join(doctor.examine())
    assert (
        "Not used  conda-forge's clang: a test program could not be compiled (error: no" in report
    )
    assert "Compiler  conda-forge's g++" in report and "Test fit  OK" in report
    assert "Not used  the precompiled header" in report and "gt_pch_save" in report
    new_kernel()
    assert Model(doctor.COIN).start_build().result.done()


@pytest.mark.parametrize(
    "refusal", [NO_HEADER, 'case "$*" in *-include-pch*) echo "MapViewOfFileEx"; exit 1;; esac']
)
def test_a_refused_header_is_done_without_until_the_cache_is_cleaned(compilers, refusal):
    compilers.wrap("clang", f"{refusal}\n{QUICK}")
    for name in "ab":
        assert Model(f"parameters {{ real {name}; }}").build().exists()
    assert len(compilers.calls("clang", "c++-header")) == 1
    assert {entry.kind for entry in cache.entries()} == {"model"}
    main(["clean"])
    Model("parameters { real c; }").build()
    assert len(compilers.calls("clang", "c++-header")) == 2


def test_an_error_in_the_model_is_not_held_against_the_header(compilers):
    fault = 'case "$*" in *model.hpp*) echo "error: no matching function"; exit 1;; esac'
    compilers.wrap("clang", f"{fault}\n{QUICK}")
    with pytest.raises(stanmagic.ToolchainError, match=r"(?s)compiler failed.*no matching"):
        Model("parameters { real a; }").build()
    assert header.Header(discovery.require(), threads=False).why_unused() is None


def test_a_header_is_left_out_while_memory_or_disk_is_short(compilers, monkeypatch):
    compilers.wrap("clang", f'case "$*" in *c++-header*) kill -9 $$;; esac\n{QUICK}')
    assert Model("parameters { real a; }").build().exists()
    ours = header.Header(discovery.require(), threads=False)
    assert ours.why_unused() is None
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=300_000_000))
    assert Model("parameters { real b; }").build().exists()
    assert len(compilers.calls("clang", "c++-header")) == 1
    assert ours.why_unused() == "it needs 600 MB of disk, and 300 MB is free"


@pytest.mark.parametrize("step", ["gradient-model.hpp", "rest-model.hpp", "rest-model.o*-ltbb"])
def test_a_model_that_fails_in_parts_is_built_whole(compilers, step):
    compilers.wrap("clang", f'case "$*" in *{step}*) echo "error: no"; exit 1;; esac\n{QUICK}')
    assert Model("parameters { real a; }").build().exists()
    (whole,) = compilers.calls("clang", "whole-model.hpp")
    assert "-include-pch" in whole
    assert header.Header(discovery.require(), threads=False).why_unused() is None


def test_additions_to_the_header_that_the_compiler_cannot_read_are_left_out(compilers):
    fault = 'case "$*" in *primed.hpp*) echo "primed.hpp:3:1: error: no"; exit 1;; esac'
    compilers.wrap("clang", f"{fault}\n{QUICK}")
    assert Model("parameters { real a; }").build().exists()
    assert len(compilers.calls("clang", "c++-header")) == 2
    assert len(compilers.calls("clang", "-include-pch")) == 2
