"""Copies the course out of the installed package."""

from collections.abc import Iterator
from importlib.metadata import files
from pathlib import Path

from stanmagic.errors import StanError


def copy_examples(folder: Path) -> Iterator[str]:
    """Copy the notebooks, and yield a line about each.

    One that is there may hold a student's work.
    """
    notebooks = sorted(file for file in files("stanmagic") or () if file.suffix == ".ipynb")
    for notebook in notebooks:
        target = folder / notebook.name
        try:
            content = notebook.read_binary()
            folder.mkdir(parents=True, exist_ok=True)
            if target.exists():
                yield f"Kept    {target}, which was already there"
                continue
            with target.open("xb") as file:
                file.write(content)
        except OSError as error:
            raise StanError(f"Cannot write {target}: {error.strerror}.") from None
        yield f"Copied  {target}"
