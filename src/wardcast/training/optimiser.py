"""AdamW over one flat buffer: a handful of operations per step, however many parameters the network has."""

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

CLIP_NORM = 1.0
BETAS = (0.9, 0.98)
# Shrinking these would change what they mean, not just their size.
NO_DECAY = ("_directions", "curves", "next_event_bias")


class FlatAdamW:
    def __init__(self, network: nn.Module, weight_decay: float) -> None:
        named = dict(network.named_parameters())
        decayed = [name for name, weight in named.items() if weight.dim() > 1 and not name.endswith(NO_DECAY)]
        self.names = sorted(named, key=lambda name: name not in decayed)
        self.parameters = [named[name] for name in self.names]
        self.decayed, self.weight_decay = sum(named[name].numel() for name in decayed), weight_decay
        self.weights = nn.utils.parameters_to_vector(self.parameters).detach()
        nn.utils.vector_to_parameters(self.weights, self.parameters)  # they are now views of `weights`
        self.mean, self.variance = torch.zeros_like(self.weights), torch.zeros_like(self.weights)

    def gradient(self, loss: Tensor, frozen: tuple[str, ...] = ()) -> Tensor:
        """As one vector. Weights whose names begin with one of `frozen` have none."""
        free = [weight for name, weight in zip(self.names, self.parameters, strict=True) if not name.startswith(frozen)]
        grads = dict(zip(free, torch.autograd.grad(loss, free, materialize_grads=True), strict=True))
        return torch.cat(
            [grads[part].reshape(-1) if part in grads else part.new_zeros(part.numel()) for part in self.parameters]
        )

    def step(self, grad: Tensor, learning_rate: float, steps_taken: int, frozen: tuple[str, ...] = ()) -> None:
        kept = {
            weight: weight.detach().clone()
            for name, weight in zip(self.names, self.parameters, strict=True)
            if name.startswith(frozen)
        }
        excess = (grad.dot(grad).sqrt() / CLIP_NORM).clamp(min=1)
        self.weights[: self.decayed] *= 1 - learning_rate * self.weight_decay
        adamw(
            [self.weights], [grad], [self.mean], [self.variance], [], [torch.tensor(float(steps_taken))],
            fused=True, grad_scale=excess, amsgrad=False, beta1=BETAS[0], beta2=BETAS[1], lr=learning_rate,
            weight_decay=0.0, eps=1e-8, maximize=False,
        )  # fmt: skip
        for weight, before in kept.items():  # decay and momentum would move them
            weight.detach().copy_(before)

    def state_dict(self) -> dict[str, Tensor]:
        return {"weights": self.weights, "mean": self.mean, "variance": self.variance}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        for name, buffer in self.state_dict().items():
            buffer.copy_(state[name])
