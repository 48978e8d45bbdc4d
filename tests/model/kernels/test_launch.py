import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from wardcast.model.kernels.norm import RMSNorm


def output_of(program, **environment):
    inherited = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    command = [sys.executable, "-c", program]
    return subprocess.run(command, env=inherited | environment, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("chosen", "expected"), [({}, "PASSIVE True False"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "ACTIVE False False")]
)
def test_the_wait_policy_is_set_before_torch_loads_unless_the_user_chose_one(chosen, expected):
    report = "print(os.environ['OMP_WAIT_POLICY'], 'GOMP_SPINCOUNT' in os.environ, 'torch' in sys.modules)"
    assert output_of(f"import os, sys, wardcast; {report}", **chosen).strip() == expected


def test_kernels_follow_torchs_thread_count_and_leave_it_alone():
    program = """
from wardcast.model.kernels.norm import RMSNorm
import numba, torch
for count in (1, 3):
    torch.set_num_threads(count)
    RMSNorm(64)(torch.ones(8, 64))
    print(torch.get_num_threads(), numba.get_num_threads())
"""
    assert output_of(program, NUMBA_NUM_THREADS="4").split() == ["1", "1", "3", "3"]


def test_kernels_can_be_called_from_several_threads():
    torch.manual_seed(0)
    norm, inputs = RMSNorm(64), torch.randn(16, 100, 64)
    with ThreadPoolExecutor(3) as pool:
        assert torch.equal(torch.stack(list(pool.map(norm, inputs))), norm(inputs))


def test_denormals_work_again_after_a_kernel():
    RMSNorm(64)(torch.ones(8, 64))
    assert (np.float32(1e-30) * np.float32(1e-10)).view(np.int32) != 0
