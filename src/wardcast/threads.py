"""One OpenMP pool and one thread count for torch and numba. Importing this module loads neither."""

import os
from functools import cache


def set_wait_policy() -> None:
    """Make idle OpenMP threads sleep soon, unless the user chose otherwise. Has no effect once torch is loaded.

    By default a waiting thread spins for milliseconds. If another process holds one core, the spinner
    takes the time that the thread it waits for needs. A short spin still bridges the gap between two operations.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    os.environ.setdefault("NUMBA_THREADING_LAYER_PRIORITY", "omp tbb workqueue")


def share_threads() -> int:
    """Give numba's parallel loops torch's pool and thread count, in the calling thread. Returns that count."""
    import numba
    import torch

    available = _start_pool()
    count = min(torch.get_num_threads(), available)
    numba.set_num_threads(count)
    return count


@cache
def _start_pool() -> int:
    import numba
    import torch

    # With torch loaded first, numba binds to torch's OpenMP runtime. It then resets that runtime's thread count.
    count = torch.get_num_threads()
    numba.get_num_threads()
    if torch.get_num_threads() != count:
        torch.set_num_threads(count)
    return numba.config.NUMBA_NUM_THREADS
