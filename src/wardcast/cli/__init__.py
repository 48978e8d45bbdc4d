"""The command line. It parses arguments, calls one public function, and prints what comes back."""

import gc
import os
import signal
import sys
from collections.abc import Sequence

from cyclopts import CycloptsError

from wardcast.cli import data, forecasts, reports, results, simulation, sources, study, tasks  # noqa: F401 (commands)
from wardcast.cli.arguments import app
from wardcast.errors import WardcastError


def run_command(arguments: Sequence[str] | None = None) -> int:
    """The exit status: 2 for a user's mistake, 1 if the system refused, 130 if interrupted."""
    try:
        status = app(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except (WardcastError, CycloptsError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # the reader, such as `head`, has what it wanted
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        print(f"error: {error}. Check the disk's free space and the folder's permissions.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return status or 0


def main() -> None:
    # Polars and Arrow hand freed memory back within a second, and the next chunk would fault it in again.
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "3000")
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:5000")
    gc.set_threshold(10_000)  # importing makes many objects and no garbage
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that temporary files are removed, as after Ctrl-C
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    status = run_command()
    gc.freeze()  # spares the interpreter a last search for cycles
    sys.exit(status)
