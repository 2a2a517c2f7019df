"""A local worker process. It reads task numbers, and answers each with a file and a marked line."""

import pickle
import sys
from pathlib import Path

from stanmagic.errors import StanError

MARK = "stanmagic-task-ended"  # The user's functions may print too.
JOB_FILE = "job"


def answer_file(folder: Path, number: int) -> Path:
    """Return the file for a task's pickled pair: its result, and any error that ends the run."""
    return folder / f"answer-{number}"


def main(folder: Path) -> None:
    requests, answers = sys.stdin, sys.stdout
    job, is_prepared = pickle.loads((folder / JOB_FILE).read_bytes()), False
    for number in map(int, requests):
        answer: tuple[object, StanError | None]
        try:
            if not is_prepared:
                job.prepare()
                is_prepared = True
            answer = job.run(number), None  # To stop a task, this process is killed.
        except StanError as error:
            answer = None, error
        answer_file(folder, number).write_bytes(pickle.dumps(answer))
        print(f"\n{MARK}", file=answers, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
