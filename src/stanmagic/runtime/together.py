"""Runs a few steps side by side, so that the failure of one ends the others."""

import threading
from collections.abc import Callable, Sequence

from stanmagic.runtime.processes import Cancelled


def run(steps: Sequence[Callable[[threading.Event], None]], cancel: threading.Event) -> None:
    """Each step is given the event that calls it off. All have ended when this does."""
    called_off = threading.Event()
    errors: list[Exception] = []

    def attempt(step: Callable[[threading.Event], None]) -> None:
        try:
            step(called_off)
        except Exception as error:
            errors.append(error)
            called_off.set()

    # An executor's threads would keep Python from exiting.
    threads = [threading.Thread(target=attempt, args=[step], daemon=True) for step in steps]
    for thread in threads:
        thread.start()
    for thread in threads:
        while thread.is_alive():
            if cancel.is_set():
                called_off.set()
            thread.join(0.02)
    if cancel.is_set():
        raise Cancelled
    if errors:
        raise errors[0]
