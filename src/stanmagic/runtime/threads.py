"""Threads that inherit their starter's context, and so its cancel token and its progress."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextvars import copy_context
from functools import partial
from typing import TypeVar

from stanmagic.runtime import cancellation

T = TypeVar("T")


def start(work: Callable[[], T], name: str) -> Future[T]:
    """Call `work` in a new thread, and return the future of its result or its error."""
    future: Future[T] = Future()

    def attempt() -> None:
        try:
            future.set_result(work())
        except BaseException as error:  # Whoever waits for it decides what that means.
            future.set_exception(error)

    # An executor's threads would keep Python from exiting.
    threading.Thread(target=copy_context().run, args=[attempt], name=name, daemon=True).start()
    return future


def run_together(steps: Sequence[Callable[[], None]]) -> None:
    """Run the steps side by side until all have ended. The first to fail cancels the others."""
    token = cancellation.child_token()
    errors: list[Exception] = []

    def attempt(step: Callable[[], None]) -> None:
        try:
            with token.applied():
                step()
        except Exception as error:
            errors.append(error)
            token.cancel()

    wait([start(partial(attempt, step), "stan step") for step in steps])
    cancellation.check()
    if errors:
        raise errors[0]
