"""What needs a real kernel: Stop, restarts, and what is left in the cell."""

import os
import signal
from contextlib import suppress

import psutil
import pytest
from jupyter_client.manager import start_new_kernel

# jupyter_client leaves its sockets and event loop to the garbage collector.
pytestmark = [
    pytest.mark.once,
    pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning"),
]


class Kernel:
    def __init__(self, folder):
        self.scratch = folder / "tmp"
        self.scratch.mkdir()
        env = os.environ | {"TMPDIR": str(self.scratch)}
        self.manager, self.client = start_new_kernel(cwd=folder, env=env)
        self.process = psutil.Process(self.manager.provisioner.pid)

    def start(self, code):
        return self.client.execute(code, allow_stdin=True)

    def messages(self, request):
        found = []
        while True:
            message = self.client.get_iopub_msg(timeout=180)
            if message["parent_header"].get("msg_id") != request:
                continue
            if message["content"].get("execution_state") == "idle":
                return found
            found.append(message)

    def run(self, code):
        found = self.messages(self.start(code))
        assert not [each["content"] for each in found if each["msg_type"] == "error"]
        return found

    def value(self, code):
        return self.run(code)[-1]["content"]["data"]["text/plain"]

    def children_with(self, word):
        found = []
        for child in self.process.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                found += [child] * any(word in part for part in child.cmdline())
        return found


@pytest.fixture
def start_kernel(tmp_path):
    started = []

    def start():
        started.append(Kernel(tmp_path))
        started[0].run("%load_ext stanmagic\nimport sys")
        return started[0]

    yield start
    started[0].client.stop_channels()
    started[0].manager.shutdown_kernel(now=True)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("how", ["stop", "restart", "kill"])
@pytest.mark.parametrize("during", ["build", "sampling"])
def test_nothing_is_left_running(
    request, start_kernel, model, program, calm, wait_for, how, during
):
    model("troubles").build()
    if during == "build":
        request.getfixturevalue("empty_home")
    kernel = start_kernel()
    kernel.run("%%stan m\n" + program("troubles"))
    sampling = kernel.start(f"%stan_sample m {calm | {'delay': 10**7}}")
    queued = kernel.start("print('the next cell')")
    word, count = ("model.hpp", 1) if during == "build" else ("method=sample", 4)
    wait_for(lambda: len(kernel.children_with(word)) >= count)
    running = kernel.children_with(word)
    if how == "stop":
        while kernel.client.get_iopub_msg(timeout=60)["parent_header"].get("msg_id") != sampling:
            pass
        while kernel.client.get_iopub_msg(timeout=60)["msg_type"] != "display_data":
            pass
        kernel.manager.interrupt_kernel()
        (error,) = [each for each in kernel.messages(sampling) if each["msg_type"] == "error"]
        assert error["content"]["traceback"] == ["Stopped. Nothing is left running."]
        assert not [each for each in kernel.messages(queued) if each["msg_type"] == "stream"]
    elif how == "restart":
        kernel.manager.restart_kernel()
    else:
        kernel.process.send_signal(signal.SIGKILL)
    wait_for(lambda: all(map(has_ended, running)), seconds=3)
    wait_for(lambda: not list(kernel.scratch.glob("stanmagic-*")), seconds=3)


def test_progress_is_live_and_leaves_nothing_behind(start_kernel, model, program, calm, wait_for):
    model("troubles").build()
    kernel = start_kernel()
    kernel.run("%%stan m\n" + program("troubles"))
    # While the kernel is idle it imports what a fit needs, which would delay the progress.
    wait_for(lambda: kernel.value("'stanmagic.reports.live' in sys.modules") == "True")
    messages = kernel.run(f"print('mine')\nfit = %stan_sample m {calm | {'delay': 6_000}}")
    outputs, ever = {}, ""
    for message in messages:
        if content := message["content"].get("data") if "display" in message["msg_type"] else None:
            key = message["content"].get("transient", {}).get("display_id", message["msg_id"])
            outputs[key] = content
            ever += content.get("text/plain", "")
    assert "Chain 4" in ever and "sampling" in ever and "divergent" in ever
    assert "Chain 4" not in str(outputs) and "stanmagic-progress" not in str(outputs)
    assert "clear_output" not in [message["msg_type"] for message in messages]
