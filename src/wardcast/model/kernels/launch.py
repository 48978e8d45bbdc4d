"""Run a compiled function over torch tensors, on torch's threads.

numba compiles the body of a parallel loop several times over. So there is just one parallel loop, here,
and it reaches each kernel through a function pointer. A kernel is compiled on first use, and cached on disk.
"""

import platform
import threading
from array import array
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numba
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from wardcast.threads import share_threads

F1, F2, F3, F4 = (types.Array(types.float32, axes, "C") for axes in (1, 2, 3, 4))
STRIDED2 = types.Array(types.float32, 2, "A")
BOOL2 = types.Array(types.uint8, 2, "C")  # numba cannot read a bool through a pointer
INT1 = types.Array(types.int64, 1, "C")
INT = types.int64

_DTYPES = {types.float32: torch.float32, types.uint8: torch.bool, types.int64: torch.int64}
# Kernels allocate nothing and raise nothing, so they need neither reference counts nor checks for division by zero.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
_X86 = platform.machine().lower() in ("x86_64", "amd64")
_DENORMALS_TO_ZERO = 0x8040
# Where numba has no OpenMP, its own pool aborts if two threads enter it at once.
_POOL = threading.Lock()

subroutine = partial(numba.njit, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)


class Kernel:
    """`body(worker, first, last, args)` does tasks `first` to `last - 1`; `args[0]` is the tuple of arguments.

    Each worker gets one run of tasks, fixed by the thread count, so sums kept per worker are reproducible.
    """

    def __init__(self, body: Callable[..., None], kinds: tuple[Any, ...]) -> None:
        self._body = body
        self._kinds = kinds
        self._layouts = [None if kind is INT else (_DTYPES[kind.dtype], kind.ndim, kind.layout) for kind in kinds]

    @cached_property
    def _compiled(self) -> Any:
        signature = types.void(INT, INT, INT, types.CPointer(types.Tuple(self._kinds)))
        return numba.cfunc(signature, cache=True, **_OPTIONS)(self._body)

    def __call__(self, tasks: int, *args: Any) -> None:
        words = array("q")
        for arg, layout in zip(args, self._layouts, strict=True):
            words.extend((arg,) if layout is None else self._describe(arg, *layout))
        address = self._compiled.address
        with _POOL:
            _spread(address, words.buffer_info()[0], tasks, min(tasks, share_threads()))

    def _describe(self, tensor: Tensor, dtype: torch.dtype, axes: int, layout: str) -> tuple[int, ...]:
        """The fields of a numba array that borrows the tensor's memory."""
        shape = tensor.shape
        if not (tensor.is_cpu and tensor.dtype is dtype and len(shape) == axes):
            found = f"{tensor.dtype} {tuple(shape)} on {tensor.device}"
            raise TypeError(f"{self._body.__name__} needs a {dtype} CPU tensor with {axes} axes, not {found}.")
        if layout == "C" and not tensor.is_contiguous():
            raise TypeError(f"{self._body.__name__} needs a contiguous tensor, not strides {tensor.stride()}.")
        size = dtype.itemsize
        return (0, 0, tensor.numel(), size, tensor.data_ptr(), *shape, *[size * step for step in tensor.stride()])


def kernel(*kinds: Any) -> Callable[[Callable[..., None]], Kernel]:
    """Declare a kernel and the types of its arguments."""
    return lambda body: Kernel(body, kinds)


def per_worker(*shape: int) -> Tensor:
    """Uninitialised scratch space, (workers, *shape)."""
    return torch.empty(torch.get_num_threads(), *shape, dtype=torch.float32)


def check_shape(name: str, tensor: Tensor, *shape: int) -> None:
    """Kernels do not check bounds, so their callers check shapes."""
    if tensor.shape != shape:
        raise ValueError(f"{name} has shape {tuple(tensor.shape)}; expected {shape}.")


def _control_register(builder: ir.IRBuilder, instruction: str, slot: ir.Value) -> None:
    kind = ir.FunctionType(ir.VoidType(), [slot.type])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.sse.{instruction}"), [slot])


@intrinsic
def _call(typer: Any, address: Any, worker: Any, first: Any, last: Any, args: Any) -> Any:
    """Call a kernel with denormals read as zero: a decaying state passes through them, and x86 can be slow on them."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 3 + [pointer])
        if _X86:
            before, during = (cgutils.alloca_once(builder, ir.IntType(32)) for _ in range(2))
            _control_register(builder, "stmxcsr", before)
            builder.store(builder.or_(builder.load(before), ir.IntType(32)(_DENORMALS_TO_ZERO)), during)
            _control_register(builder, "ldmxcsr", during)
        function = builder.inttoptr(values[0], kind.as_pointer())
        builder.call(function, [*values[1:4], builder.inttoptr(values[4], pointer)])
        if _X86:
            _control_register(builder, "ldmxcsr", before)

    return types.void(INT, INT, INT, INT, INT), emit


@numba.njit(parallel=True, nogil=True, cache=True)
def _spread(address: int, args: int, tasks: int, workers: int) -> None:
    if workers == 1:
        _call(address, 0, 0, tasks, args)
    else:
        for index in numba.prange(workers):
            worker = numba.int64(index)
            _call(address, worker, tasks * worker // workers, tasks * (worker + 1) // workers, args)
