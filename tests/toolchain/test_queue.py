"""Those who wait for a shared lock are served in the order in which they asked."""

import os
import threading
import time

from stanmagic.toolchain import home, locks


def test_waiters_are_served_in_order_and_a_dead_one_is_passed(tmp_path, monkeypatch, wait_for):
    monkeypatch.setenv("STANMAGIC_HOME", str(tmp_path))
    folder, served, asked = home.ensure_folder("stanmagic-locks"), [], [5, 2, 7, 3, 6, 4]
    dead = folder / f"slot.{1:020}-dead.waiting"
    dead.touch()
    os.utime(dead, (time.time() - 60,) * 2)

    def build(asked_at):
        with locks.any_locked(["slot"], lambda: None, asked_at):
            served.append(asked_at)

    waiters = [threading.Thread(target=build, args=[asked_at]) for asked_at in asked]
    with locks.locked("slot", lambda: None):
        for waiter in waiters:
            waiter.start()
        wait_for(lambda: len(list(folder.glob("*.waiting"))) == len(asked))
    for waiter in waiters:
        waiter.join()
    assert served == sorted(asked) and not list(folder.glob("*.waiting"))
