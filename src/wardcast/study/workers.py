"""Where jobs run: in this process, or in several others with one thread each."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any

THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "POLARS_MAX_THREADS",
)
GRACE_SECONDS = (2, 30)  # to stop on its own after Ctrl-C, and after being asked to
Work = Callable[[], str | None]  # returns why it failed


class Workers:
    """A worker serves one job after another. If it dies, only its own job is lost."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.busy: dict[Any, str] = {}  # names of jobs, by the pipe of their worker
        self.processes: dict[Any, Any] = {}  # likewise
        self.ended: list[tuple[str, str | None]] = []

    @property
    def running(self) -> int:
        return len(self.busy) + len(self.ended)

    def start(self, name: str, work: Work) -> None:
        if self.count == 1:
            self.ended.append((name, work()))
            return
        pipe = next((pipe for pipe in self.processes if pipe not in self.busy), None) or self._spawn()
        self.busy[pipe] = name
        with suppress(OSError):  # a death shows when its answer is read
            pipe.send(work)

    def next_ended(self) -> tuple[str, str | None]:
        if self.ended:
            return self.ended.pop()
        pipe: Any = wait(list(self.busy))[0]
        try:
            error = pipe.recv()
        except (EOFError, OSError):
            (process := self.processes.pop(pipe)).join()
            error = f"Its process ended with status {process.exitcode}. If memory ran out, lower --jobs."
        return self.busy.pop(pipe), error

    def close(self) -> None:
        for pipe in self.processes:
            pipe.close()
        for seconds, stop in zip(GRACE_SECONDS, ("terminate", "kill"), strict=True):
            for process in self.processes.values():
                process.join(seconds)
                getattr(process, stop)()

    def _spawn(self) -> Any:
        context, before = multiprocessing.get_context("spawn"), dict(os.environ)
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs,))
        os.environ.update(dict.fromkeys(THREAD_COUNTS, "1"))  # libraries read these as they load
        try:
            process.start()
        finally:
            for name in THREAD_COUNTS:
                del os.environ[name]
            os.environ.update(before)
        theirs.close()
        self.processes[ours] = process
        return ours


def _serve(pipe: Any) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(EOFError, OSError, KeyboardInterrupt):
        while True:
            pipe.send(pipe.recv()())


def _end_with_parent() -> None:
    if (parent := multiprocessing.parent_process()) is not None:
        parent.join()
        os._exit(1)
