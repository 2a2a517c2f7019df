"""Puts the tokens of included files in the place of their #include lines."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from stanmagic.errors import CompileError, did_you_mean
from stanmagic.lang.tokens import Scan, Token, scan

MAX_CHARACTERS = 1_000_000  # Counting a file each time that it is included.
MAX_INCLUDE_DEPTH = 50


def refuse_if_too_long(characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise CompileError(
            f"The program, with what it includes, is over the limit of {MAX_CHARACTERS:,} "
            "characters. Pass tables of numbers as data, and write repeated lines as a loop."
        )


class Includer:
    """The reader of one program's includes. Afterwards `texts` holds each file, by name."""

    def __init__(self, folders: Sequence[Path], supplied: Mapping[str, str] | None) -> None:
        self.texts: dict[str, str] = {}
        self._folders = [Path(folder) for folder in folders]
        self._supplied = supplied
        self._characters = 0

    def expand(self, text: str, first_line: int, chain: tuple[str, ...] = ()) -> Scan:
        """Return the tokens of `text`, which was reached by including the files of `chain`."""
        self._characters += len(text)
        refuse_if_too_long(self._characters)
        scanned = scan(text, first_line, chain[-1] if chain else None)
        whole = Scan([], scanned.hash_comments)
        for token in scanned.tokens:
            if token.kind != "include":
                whole.tokens.append(token)
                continue
            _refuse_endless(token, chain)
            if token.text not in self.texts:
                self.texts[token.text] = self._find(token)
            inner = self.expand(self.texts[token.text], 1, (*chain, token.text))
            whole.tokens.extend(inner.tokens[:-1])
            whole.hash_comments.extend(inner.hash_comments)
        return whole

    def _find(self, include: Token) -> str:
        name = include.text
        problem = f"cannot include {name}"
        if self._supplied is not None:
            if name not in self._supplied:
                raise CompileError.at(
                    include.location, f"{problem}, which was not saved with the program."
                )
            return self._supplied[name]
        try:
            for path in self._candidates(name):
                if path.is_file():
                    with path.open(encoding="utf-8", errors="replace") as file:
                        return file.read(MAX_CHARACTERS + 1)
        except OSError as error:
            raise CompileError.at(include.location, f"{problem}: {error.strerror}.") from None
        nearby = [path.name for folder in self._folders for path in folder.glob("*.stan*")]
        folders = ", ".join(map(str, self._folders)) or "any include path"
        raise CompileError.at(
            include.location,
            f"{problem}: there is no such file in {folders}.{did_you_mean(name, nearby)} "
            "Name its folder with --include-paths. If this line is a comment, start it with //.",
        )

    def _candidates(self, name: str) -> list[Path]:
        # Like stanc, look for /pre/license.stan under the include paths: R packages write that.
        paths = [folder / name.lstrip("/") for folder in self._folders]
        return [*paths, Path(name)] if Path(name).is_absolute() else paths


def _refuse_endless(include: Token, chain: tuple[str, ...]) -> None:
    if include.text in chain:
        circle = " includes ".join((*chain[chain.index(include.text) :], include.text))
        raise CompileError.at(
            include.location,
            f"the includes go round in a circle ({circle}). Remove one of those #include lines.",
        )
    if len(chain) >= MAX_INCLUDE_DEPTH:
        raise CompileError.at(
            include.location,
            f"includes are nested past the limit of {MAX_INCLUDE_DEPTH}. "
            "Include the files from the program itself.",
        )
