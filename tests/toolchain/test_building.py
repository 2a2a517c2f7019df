"""stanc's messages, the build cache, and builds that go wrong."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import stanmagic
from stanmagic import Model, doctor
from stanmagic.runtime import processes
from stanmagic.toolchain import build, cache, compiler, home
from stanmagic.toolchain.compiler import Compilation


def key(model, threads=False):
    return Compilation(model.build_text.text, threads).name


def test_an_error_is_at_the_typed_column_even_after_an_upgrade():
    line = "data { real y[3]; } parameters { real a; } model { y ~ normal(b, 1); }"
    with pytest.raises(stanmagic.CompileError) as error:
        Model(f"// first\n{line}", first_line=2)
    message = str(error.value)
    assert f"line 3, column {line.index('b,') + 1}" in message
    assert line in message and '"b"' in message


def test_a_missing_semicolon_is_traced_to_its_line():
    with pytest.raises(stanmagic.CompileError, match="Write line 2 as:\n  real a;"):
        Model("parameters {\n  real a\n\n  // b is next\n  real b;\n}")


@pytest.mark.parametrize(
    ("model_block", "hint"),
    [
        ("model { a ~ Normal(0, 1); }", "Did you mean normal?"),
        ("model { { a ~ normal(0, 1); }", "The { at line 2, column 7 is never closed."),
    ],
)
def test_common_slips_get_a_hint(model_block, hint):
    with pytest.raises(stanmagic.CompileError) as error:
        Model(f"parameters {{ real a; }}\n{model_block}")
    assert str(error.value).endswith(hint)


def test_an_error_in_an_included_file_names_it(tmp_path):
    (tmp_path / "part.stan").write_text("real a;\nreel b;\n")
    with pytest.raises(stanmagic.CompileError, match=r"(?s)line 2, .* of part\.stan.*reel b"):
        Model("parameters {\n#include part.stan\n}", include_paths=tmp_path)


def test_warnings_come_with_the_users_lines():
    code = "parameters { real a;\nreal unused; }\nmodel { a ~ normal(1 / 2, 1); }"
    (division,) = Model(code).warnings
    assert "line 3" in division and "int division" in division
    assert any(
        "line 2" in each and "unused" in each for each in Model(code, pedantic=True).warnings
    )


def test_what_needs_a_new_build_and_what_does_not(tmp_path):
    code = "parameters { real a; }\nmodel {\n#include prior.stan\n}"

    def with_prior(prior, text=code):
        (tmp_path / "prior.stan").write_text(prior)
        return Model(text, include_paths=tmp_path)

    first = with_prior("a ~ normal(0, 5);")
    assert key(with_prior("a ~ normal(0, 5);", "// μ\r\n" + code.replace("\n", "\r\n"))) == key(
        first
    )
    assert key(with_prior("a ~ normal(-1, 2.5);")) == key(first)
    assert key(with_prior("a ~ cauchy(0, 5);")) != key(first)
    assert key(first, threads=True) != key(first)


def test_another_kernel_finds_the_build(model, program):
    model("troubles").build()
    code = "import stanmagic, sys; print(stanmagic.Model(sys.argv[1]).start_build().result.done())"
    command = [sys.executable, "-c", code, "// a new comment\n" + program("troubles")]
    assert subprocess.check_output(command, text=True).strip() == "True"


def test_a_changed_prior_changes_the_posterior_and_shows_no_hidden_name(model, program):
    edited = Model(program("group_means").replace("normal(0, 10)", "normal(-40, 2.5)"))
    assert edited.build() == model("group_means").build()
    fit = edited.sample({"J": 1, "group": [], "y": []}, seed=1)
    assert float(fit["alpha"].mean()) == pytest.approx(-40, abs=0.3)
    assert float(fit["alpha"].std()) == pytest.approx(2.5, rel=0.08)
    everything = f"{fit!r} {fit.idata} {fit.data} {fit.model.code}"
    hidden = edited.build_text.hidden_data
    assert hidden and not any(name in everything for name in hidden)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows kills nothing for lack of memory.")
def test_a_killed_compiler_is_not_blamed_on_the_model(empty_home, children_with, wait_for):
    building = Model(doctor.COIN).start_build()
    wait_for(lambda: children_with("model.hpp"))[-1].kill()
    with pytest.raises(stanmagic.ToolchainError, match=r"lack of memory.*not at fault"):
        building.wait()
    assert {entry.kind for entry in cache.entries()} == {"header"}


@pytest.mark.once
def test_a_header_that_the_compiler_refuses_is_rebuilt(empty_home, monkeypatch):
    # To make a header takes a minute, and the one that this home borrows has just been made.
    sound = {entry.path.name: entry.path.resolve() for entry in cache.entries()}
    monkeypatch.setattr(Compilation, "_make_header", lambda _, to: shutil.copy(sound[to.name], to))
    for entry in cache.entries():
        entry.path.unlink()
        entry.path.write_bytes(b"from some other compiler")
    folder, environment = Path.cwd(), dict(os.environ)
    assert Model(doctor.COIN).build().exists()
    assert max(entry.size for entry in cache.entries() if entry.kind == "header") > 10**6
    assert (Path.cwd(), dict(os.environ)) == (folder, environment)


def test_builds_are_shared_bounded_and_cancelled(empty_home, monkeypatch, children_with, wait_for):
    monkeypatch.setattr(processes, "free_memory", lambda: compiler.MEMORY_PER_BUILD)
    models = [Model(f"parameters {{ real {name}; }}") for name in "ab"]
    builds = [each.start_build() for each in models]
    assert models[0].start_build() is builds[0]
    wait_for(lambda: any("waiting for a free core" in each.task().detail for each in builds))
    wait_for(lambda: children_with("model.hpp"))
    assert len({child.cmdline()[-1] for child in children_with("model.hpp")}) == 1
    build.stop_all()
    assert not children_with("model.hpp")
    assert [each.failure for each in builds] == [None, None]
    assert not list(cache.folder().glob("stanmagic-*"))


def test_the_least_recently_used_entry_is_dropped(tmp_path, monkeypatch):
    monkeypatch.setenv("STANMAGIC_HOME", str(tmp_path))
    monkeypatch.setenv("STANMAGIC_CACHE_GB", "2.5e-6")
    names = [cache.entry_name("model", n) for n in range(3)]
    (cache.folder() / "notes.txt").write_bytes(bytes(9000))
    for age, name in enumerate(names[:2]):
        os.utime(cache.create(name, lambda path: path.write_bytes(bytes(1000))), (age, age))
    cache.lookup(names[0])
    cache.create(names[2], lambda path: path.write_bytes(bytes(1000)))
    assert {path.name for path in cache.folder().iterdir()} == {names[0], names[2], "notes.txt"}


def test_a_read_only_home_is_used_and_never_written(model, calm, tmp_path, monkeypatch):
    built, shared = model("troubles").build(), home.writable()
    monkeypatch.setenv("STANMAGIC_HOME", str(shared))
    # Permissions do not bind root, who runs the tests in a container.
    monkeypatch.setattr(home, "is_read_only", lambda folder: folder == shared)
    monkeypatch.setattr(home, "_personal", lambda: tmp_path)
    assert model("troubles").build() == built
    model("troubles").sample(calm | {"y": 1 + int.from_bytes(os.urandom(4))}, cache=True)
    assert [(each.kind, each.path.is_relative_to(tmp_path)) for each in cache.entries()] == [
        ("fit", True)
    ]


def test_stancs_error_holds_its_place():
    with pytest.raises(stanmagic.CompileError) as error:
        stanmagic.Model("model {\n  zed ~ normal(0, 1);\n}", first_line=3)
    assert (error.value.location.line, error.value.location.column) == (4, 3)
    assert "zed" in error.value.reason and "line 4" not in error.value.reason
