"""The combinations of settings that make no sense."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from wardcast.model.settings import CONTINUOUS, TWO_POSITIONS

if TYPE_CHECKING:
    from wardcast.training.settings import Settings


def conflicts(settings: "Settings") -> Iterator[str]:
    """Each as the setting's key, the cause and the remedy."""
    yield from _of_inputs(settings)
    yield from _of_concepts(settings)
    model, is_masked = settings.model, settings.objective == "masked"
    if settings.backbone == "hybrid" and (model.width or 0) % 64:
        yield "model.width: the hybrid backbone needs a multiple of 64."
    if model.heads and model.width and model.width % (2 * model.heads):
        yield f"model.heads: each needs an even share of the width, {model.width}."
    if is_masked and (settings.alerts or model.value_head):
        yield "objective: masked modelling forecasts nothing. Remove alerts and model.value_head."
    if settings.sequence.aggregate_hours and not settings.sequence.aggregate:
        yield "sequence.aggregate_hours: no code is aggregated. Choose some with sequence.aggregate."


def _of_inputs(settings: "Settings") -> Iterator[str]:
    values, encoding, is_paired = settings.values, settings.encoding, settings.values in TWO_POSITIONS
    whole = "objective=masked" if settings.objective == "masked" else "backbone=modernbert"
    if settings.step == "bundle" and (is_paired or settings.reads_whole_records):
        yield f"step: {f'values={values}' if is_paired else whole} takes one position per token. Set step=event."
    if settings.history and settings.reads_whole_records:
        yield f"history: with {whole}, it would show what is masked or cut off. Set history=false."
    if settings.history and is_paired:
        yield f"history: with values={values}, it would show a value before its position. Set history=false."
    if settings.history and values == "none":
        yield "history: it holds the values that values=none leaves out. Set history=false."
    if encoding.channel != "none" and (is_paired or values == "none"):
        yield f"encoding.channel: with values={values}, a code's position has no value. Set it to none."
    if encoding.binned and values not in ("discrete", *CONTINUOUS):
        yield f"encoding.binned: values={values} has no continuous value. Choose combined, concat or film."
    if encoding.bins != "power_law" and not (encoding.binned or values == "discrete"):
        yield "encoding.bins: nothing is cut into equal bins. Set values=discrete, or encoding.binned=true."
    if isinstance(encoding.bins, int) and not 2 <= encoding.bins <= 10_000:
        yield "encoding.bins: give from 2 to 10000, or power_law."


def _of_concepts(settings: "Settings") -> Iterator[str]:
    kind, model, teaching = settings.bottleneck, settings.model, settings.train.concepts
    if settings.concepts and kind == "none":
        yield "concepts: bottleneck=none has none. Remove one of the two."
    if model.global_pairs and kind != "mixture":
        yield "model.global_pairs: it goes with bottleneck=mixture."
    if model.unnamed_rank and kind != "decomposed":
        yield "model.unnamed_rank: it goes with bottleneck=decomposed."
    if (teaching.forcing_start or teaching.forcing_end) and kind != "decomposed":
        yield "train.concepts.forcing_start: it goes with bottleneck=decomposed. A mixture has train.concepts.randint."
    if teaching.supervision == "visit_end" and kind != "none" and settings.reads_whole_records:
        yield "train.concepts.supervision: a record that is read whole rarely ends with a visit. Set it to steps."
    if teaching.unfrozen_blocks and not teaching.first_stage:
        yield "train.concepts.unfrozen_blocks: nothing is frozen in one stage. Set train.concepts.first_stage too."
    if teaching.first_stage and kind == "none":
        yield "train.concepts.first_stage: bottleneck=none has no concepts to train first."
    if settings.train.steering.phases and (kind != "decomposed" or settings.reads_whole_records):
        yield "train.steering.phases: steering needs bottleneck=decomposed, and a causal backbone that forecasts."
