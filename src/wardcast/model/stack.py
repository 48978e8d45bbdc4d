"""What every backbone is: blocks in a row, each with the state that it carries from one chunk to the next."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

Carried = Any  # a block's named tuple of tensors, each with lanes first


class Backbone(nn.Module):
    """A block has `initial_state(lanes)`, and maps (x, starts, log_gap, state) to (x, state)."""

    blocks: nn.ModuleList
    norm: nn.Module

    def initial_state(self, lanes: int) -> list[Carried]:
        return [block.initial_state(lanes) for block in self.blocks]  # type: ignore[operator]

    def forward(
        self, x: Tensor, starts: Tensor, log_gap: Tensor, state: Sequence[Carried], first_layer: int = 0,
        push: Tensor | None = None,
    ) -> tuple[Tensor, list[Carried]]:  # fmt: skip
        """The normalised output, shaped like `x`, and the next state, detached. `state` is left as it is.

        x: (lanes, steps, width), the input of block `first_layer`; earlier blocks hand their state on unchanged.
        starts: (lanes, steps), true where a new patient begins. log_gap: (lanes, steps), time since the last step.
        `push` is added to the output of every block from the middle on.
        """
        carried = list(state)
        for layer in range(first_layer, len(self.blocks)):
            x, carried[layer] = self.blocks[layer](x, starts, log_gap, state[layer])
            if push is not None and layer >= len(self.blocks) // 2:
                x = x + push
        return self.norm(x), carried


def take_lanes(state: Sequence[Carried], lanes: slice | Tensor) -> list[Carried]:
    return [type(block)(*(part[lanes] for part in block)) for block in state]
