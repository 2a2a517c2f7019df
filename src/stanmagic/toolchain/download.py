"""Fetches conda packages into a prefix, printing its progress as JSON lines.

Run as a script in a process of its own, so that Stop can end it at any point.
Arguments: prefix, download folder, channel, then the packages.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

import rattler


def report(**facts: object) -> None:
    sys.stdout.write(json.dumps(facts) + "\n")
    sys.stdout.flush()


class Reporter(rattler.InstallerReporter):
    """Callbacks that report the bytes received, every two megabytes."""

    def __init__(self) -> None:
        self.received: dict[int, int] = {}
        self.reported = 0

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self.received[download_idx] = progress
        received = sum(self.received.values())
        if received - self.reported > 2_000_000:
            self.reported = received
            report(received=received)


async def fetch(prefix: Path, downloads: Path, channel: str, packages: list[str]) -> None:
    records = await rattler.solve(
        [channel],
        packages,
        gateway=rattler.Gateway(cache_dir=downloads),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    report(packages=len(records), total=sum(record.size or 0 for record in records))
    reporter = Reporter()  # type: ignore[abstract]  # The other callbacks do nothing.
    await rattler.install(records, prefix, cache_dir=downloads, reporter=reporter)


if __name__ == "__main__":
    try:
        asyncio.run(fetch(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], sys.argv[4:]))
    except Exception as error:
        report(error=str(error))
        os._exit(1)
    # rattler's own threads may still call back into Python while it shuts down.
    os._exit(0)
