"""The `stanmagic` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from stanmagic import doctor
from stanmagic.errors import StanError
from stanmagic.examples import copy_examples
from stanmagic.model import Model
from stanmagic.notebook.prebuild import models_in
from stanmagic.runtime import progress
from stanmagic.toolchain import cache, discovery, header, home, install
from stanmagic.toolchain.build import Build

_KINDS = {"model": "built models", "fit": "cached fits", "header": "precompiled headers"}


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    try:
        return int(options.run(options) or 0)
    except StanError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="stanmagic", description="Stan in a notebook.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser("doctor", help="say what is installed, and run a tiny fit")
    command.set_defaults(run=_doctor)

    command = commands.add_parser("install", help="install CmdStan and a compiler, if need be")
    command.add_argument("--force", action="store_true", help="install ours afresh")
    command.set_defaults(run=_install)

    command = commands.add_parser("build", help="build the models of notebooks and .stan files")
    command.add_argument("files", nargs="+", type=Path, metavar="NOTEBOOK_OR_STAN")
    command.set_defaults(run=_build)

    command = commands.add_parser("clean", help="free the cache; the toolchain stays")
    command.add_argument("--dry-run", action="store_true", help="only say what it holds")
    command.set_defaults(run=_clean)

    command = commands.add_parser("examples", help="copy the course's notebooks into a folder")
    command.add_argument("folder", type=Path, metavar="DIR")
    command.set_defaults(run=lambda options: print(*copy_examples(options.folder), sep="\n"))
    return parser


def _doctor(_: argparse.Namespace) -> None:
    for line in doctor.examine():
        print(line, flush=True)


def _install(options: argparse.Namespace) -> None:
    if options.force:
        install.install(again=True)
        discovery.require_ours(afresh=True)
    elif discovery.find() is None:
        install.install()
    Model(doctor.COIN).build()  # Prepares the header too, so the first real model is quick.
    tools = discovery.require()
    print(f"CmdStan {tools.version} is ready in {tools.cmdstan}")


def _build(options: argparse.Namespace) -> int:
    """Build each model that can be read, since a lesson may hold one that is wrong on purpose."""
    builds: list[tuple[str, Build]] = []
    failures = 0
    for label, read in [entry for path in options.files for entry in models_in(path)]:
        try:
            model = read()
        except StanError as error:
            failures += 1
            print(f"{label}: not built.\n{error}", file=sys.stderr)
            continue
        builds.append((label, model.start_build()))
        if model.regression and model.regression.has_faster_form:
            from stanmagic.samplers import sampling_model

            builds.append((f"{label}, for sampling", sampling_model(model).start_build()))
        if model.program.uses_threads and not model.threads:
            builds.append((f"{label}, with threads", model.start_build(threads=True)))
    for label, build in builds:
        build.wait()
        print(f"{label}: built", flush=True)
    if not builds and not failures:
        print("No models were found.")
    return min(failures, 1)


def _clean(options: argparse.Namespace) -> None:
    entries = cache.entries()
    print(f"The cache in {home.writable()} holds:")
    for kind, words in _KINDS.items():
        sizes = [entry.size for entry in entries if entry.kind == kind]
        print(f"  {len(sizes)} {words}, {progress.size(sum(sizes))}")
    if not options.dry_run:
        header.forget_refusals()
        print(f"Freed {progress.size(sum(e.size for e in entries if cache.remove(e)))}.")
