"""AdamW over one flat buffer: a handful of operations per step, however many parameters the network has."""

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

CLIP_NORM = 1.0
BETAS = (0.9, 0.98)
# Shrinking these would change what they mean, not just their size.
NO_DECAY = ("named_directions", "unnamed_directions", "curves", "next_event_bias")


class FlatAdamW:
    def __init__(self, network: nn.Module, weight_decay: float) -> None:
        named = dict(network.named_parameters())
        decayed = [name for name, weight in named.items() if weight.dim() > 1 and not name.endswith(NO_DECAY)]
        self.parameters = [named[name] for name in sorted(named, key=lambda name: name not in decayed)]
        self.decayed, self.weight_decay = sum(named[name].numel() for name in decayed), weight_decay
        self.weights = nn.utils.parameters_to_vector(self.parameters).detach()
        nn.utils.vector_to_parameters(self.weights, self.parameters)  # they are now views of `weights`
        self.mean, self.variance = torch.zeros_like(self.weights), torch.zeros_like(self.weights)

    def step(self, loss: Tensor, learning_rate: float, steps_taken: int) -> None:
        grads = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        grad = torch.cat([part.reshape(-1) for part in grads])
        excess = (grad.dot(grad).sqrt() / CLIP_NORM).clamp(min=1)
        self.weights[: self.decayed] *= 1 - learning_rate * self.weight_decay
        adamw(
            [self.weights], [grad], [self.mean], [self.variance], [], [torch.tensor(float(steps_taken))],
            fused=True, grad_scale=excess, amsgrad=False, beta1=BETAS[0], beta2=BETAS[1], lr=learning_rate,
            weight_decay=0.0, eps=1e-8, maximize=False,
        )  # fmt: skip

    def state_dict(self) -> dict[str, Tensor]:
        return {"weights": self.weights, "mean": self.mean, "variance": self.variance}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        for name, buffer in self.state_dict().items():
            buffer.copy_(state[name])
