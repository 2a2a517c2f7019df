import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from stanmagic import Model, doctor
from stanmagic.cli import main
from stanmagic.toolchain import cache


def test_build_prepares_a_notebooks_models_without_running_it(empty_home, tmp_path, capsys):
    data, rest = doctor.COIN.split("\n", 1)
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "data.stan").write_text(data)
    (tmp_path / "coin.stan").write_text(doctor.COIN)
    cells = [
        new_markdown_cell("%%stan\nnot a model"),
        new_code_cell("raise SystemExit"),
        new_code_cell("%%stan wrong\nparameters { real a }"),
        new_code_cell(f"%%stan coin --include-paths parts\n#include data.stan\n{rest}"),
        new_code_cell("x = 1\n%stanf coin.stan again"),
    ]
    nbformat.write(new_notebook(cells=cells), tmp_path / "lesson.ipynb")
    assert main(["build", str(tmp_path / "lesson.ipynb")]) == 1
    said = capsys.readouterr()
    assert "cell 3: not built" in said.err and said.out.count(": built") == 2
    assert [entry.kind for entry in cache.entries()].count("model") == 1
    assert Model(doctor.COIN).start_build().result.done()


def test_clean_frees_ours_and_keeps_the_users_files(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("STANMAGIC_HOME", str(tmp_path))
    ours = cache.create(cache.entry_name("model", 1), lambda path: path.write_bytes(bytes(10**6)))
    theirs = [tmp_path / "thesis.nc", cache.folder() / "model-final.nc"]
    for path in theirs:
        path.touch()
    assert main(["clean", "--dry-run"]) == 0 and ours.exists()
    assert main(["clean"]) == 0 and not ours.exists()
    assert "1 built models, 1 MB" in capsys.readouterr().out
    assert all(path.exists() for path in theirs)


def test_install_is_content_with_a_working_toolchain(capsys):
    assert main(["install"]) == 0
    assert "is ready" in capsys.readouterr().out


def test_a_missing_notebook_is_one_line(tmp_path, capsys):
    assert main(["build", str(tmp_path / "lost.ipynb")]) == 1
    assert capsys.readouterr().err.startswith("Cannot read")


def test_examples_are_copied_and_a_students_work_is_kept(tmp_path, capsys):
    folder = tmp_path / "Mon Cours é"
    assert main(["examples", str(folder)]) == 0
    first, *rest = sorted(folder.iterdir())
    assert first.name == "01_a_first_fit.ipynb" and len(rest) >= 6
    first.write_text("my answers")
    rest[0].unlink()
    assert main(["examples", str(folder)]) == 0
    assert first.read_text() == "my answers" and nbformat.read(rest[0], 4).cells
    assert capsys.readouterr().out.count("Kept") == len(rest)
