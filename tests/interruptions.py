"""Stop a run partway, and compare what it becomes."""

import os
import signal

import pytest
import torch

import wardcast
from wardcast import progress


def same_weights(first, second):
    ours, theirs = first.network.state_dict(), second.network.state_dict()
    return all(torch.equal(ours[name], theirs[name]) for name in ours)


def train_until_interrupted(data, folder, settings, step, number=signal.SIGINT):
    def interrupt(task, done, total):
        if (task, done) == ("Training", step):
            os.kill(os.getpid(), number)

    token = progress.listener.set(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            wardcast.train(data, folder, settings)
    finally:
        progress.listener.reset(token)
