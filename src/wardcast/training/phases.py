"""The phases of training: one joint phase, or two stages, and then any steering."""

import math
from dataclasses import asdict, dataclass

from wardcast.errors import WardcastError
from wardcast.training.settings import Settings

CONCEPT_TERMS = ("concept", "observability", "reconstruction", "independence", "orthogonality")


@dataclass(frozen=True)
class Phase:
    steps: int
    warmup_steps: int
    learning_rate: float
    loss_weights: dict[str, float]
    decays: bool = True
    frozen: tuple[str, ...] = ()  # how the names of those weights begin
    gives_labels: bool = False  # the concept module passes the true labels on, and not its beliefs
    steers: bool = False
    patience: int | None = None  # it ends after so many checks in a row without a gain
    least_gain: float = 0  # as a share of the best loss
    may_be_kept: bool = False  # its weights may be the chosen ones, as those of the last phase always may

    def rate_at(self, step: int) -> float:
        """A linear rise, then half a cosine down to zero unless the rate is constant."""
        if step < self.warmup_steps:
            return self.learning_rate * (step + 1) / self.warmup_steps
        share = (step - self.warmup_steps) / (self.steps - self.warmup_steps) * self.decays
        return self.learning_rate * (1 + math.cos(math.pi * share)) / 2


def phases_for(settings: Settings, steps: int) -> list[Phase]:
    """`steps` are those before any steering."""
    train, weights, steering = settings.train, asdict(settings.train.loss), settings.train.steering
    concepts_only = {name: weight * (name in (*CONCEPT_TERMS, "history_sparsity")) for name, weight in weights.items()}
    tasks_only = {name: weight * (name not in CONCEPT_TERMS) for name, weight in weights.items()}

    def stage(steps: int, weights: dict[str, float], frozen: tuple[str, ...] = ()) -> Phase:
        warmup, decays = int(train.warmup_share * steps), train.schedule == "cosine"
        return Phase(steps, warmup, train.learning_rate, weights, decays, frozen, gives_labels=bool(frozen))

    phases = [stage(steps, weights)]
    if train.concepts.first_stage:
        if steps < 2:
            raise WardcastError("Setting train.concepts.first_stage: two stages need two steps or more. Train longer.")
        first, fixed = (
            max(1, int(train.concepts.first_stage * steps)),
            (settings.model.layers or 0) - train.concepts.unfrozen_blocks,
        )
        blocks = (
            [f"backbone.blocks.{layer}." for layer in range(fixed)] if train.concepts.unfrozen_blocks else ["backbone."]
        )
        phases = [stage(first, concepts_only), stage(steps - first, tasks_only, ("embedding.", "concepts.", *blocks))]
    pushing = Phase(
        steering.steps, 0, steering.learning_rate, tasks_only, False, ("concepts.named_directions",), steers=True
    )
    return phases + [pushing] * steering.phases
