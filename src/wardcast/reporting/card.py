"""A run's card: what it is, and all its results. Pages, tables and exports read only these aggregates."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, get_args

from wardcast import runs
from wardcast.errors import WardcastError
from wardcast.evaluation.ablation import Ablation
from wardcast.evaluation.aggregates import Aggregate, Result, Stamp, results_folder
from wardcast.evaluation.comparison import Comparison
from wardcast.evaluation.missingness import Missingness
from wardcast.evaluation.notes_probe import NotesProbe
from wardcast.evaluation.results import Results
from wardcast.finetuning.results import TaskResults
from wardcast.finetuning.run import load_task_run

WITHHELD = -1  # in place of a whole number that the gate kept back
CURVE_POINTS = 60
Measure = Literal[
    "hazard", "next_event", "next_time", "masked_token", "masked_value", "concept", "label", "loss", "auroc"
]


class Tuned(Aggregate):
    method: str
    head: str
    direct: bool
    folds: int
    stop_on: str


class Design(Aggregate):
    """The settings that matter to a reader."""

    preset: str | None
    backbone: str
    objective: str
    step: str
    values: str
    bottleneck: str
    history: bool
    layers: int
    width: int
    timescale: str
    landmark_hours: float
    seed: int
    before: str | None
    finetune: Tuned | None


class Source(Aggregate):
    name: str
    fingerprint: str
    subjects: int
    dates: Literal["real", "shifted", "pseudotime"]
    first: str | None
    last: str | None


class AttritionStep(Aggregate):
    """What is left after it."""

    step: str
    subjects: int
    rows: int | None = None
    outcomes: int | None = None
    non_outcomes: int | None = None


class Curve(Aggregate):
    measure: Measure
    split: Literal["train", "tuning"]
    fold: int | None
    steps: list[int]
    values: list[float]


class Evaluation(Aggregate):
    """One folder of results. Each kind is a field of its name."""

    name: str | None
    alerts: Results | None = None
    task: TaskResults | None = None
    comparison: Comparison | None = None
    ablation: Ablation | None = None
    missingness: Missingness | None = None
    notes: NotesProbe | None = None

    @property
    def results(self) -> list[Result]:
        return [result for kind in KINDS if (result := getattr(self, kind))]

    @property
    def simulated(self) -> bool:
        return any(result.simulated for result in self.results)


KINDS: dict[str, type[Result]] = {
    kind: get_args(field.annotation)[0] for kind, field in Evaluation.model_fields.items() if kind != "name"
}


class Card(Aggregate):
    name: str
    digest: str
    simulated: bool
    min_count: int | None = None  # of the gate, once it has passed
    outcome: Literal["finished", "unfinished"]
    purpose: str | None
    host: str | None
    commit: str | None
    wardcast: str
    design: Design
    first_weights: str | None  # the run that gave them
    parameters: int | None
    steps: int
    selected_steps: list[int]  # one for each fold
    train_subjects: int | None
    tuning_subjects: int | None
    events: int | None  # in all splits
    sources: list[Source]  # those of earlier runs, then its own
    alerts: list[str]
    concepts: list[str]
    left_out: dict[str, str]  # alert events, with the reason
    attrition: list[AttritionStep]
    curves: list[Curve]
    evaluations: list[Evaluation]
    unread: list[str]  # files of results whose kind no card holds

    @property
    def rests_on_simulation(self) -> bool:
        return self.simulated or any(evaluation.simulated for evaluation in self.evaluations)


def stamp_of(result: Any) -> Stamp:
    return result.arms[0].provenance[0] if isinstance(result, Comparison) else result.provenance


def card_of_run(folder: Path) -> Card:
    manifest, is_finished = runs.Manifest.load(folder), (folder / runs.WEIGHTS).is_file()
    settings, data = manifest.settings, manifest.data
    log = runs.read_log(folder) if is_finished or (folder / runs.LOG).is_file() else []
    network, selected = None, list[int]()
    if is_finished and manifest.is_finetuned:
        network = load_task_run(folder).networks[0].parameters()
        selected = list({entry["fold"]: entry["selected_step"] for entry in log}.values())
    elif is_finished:
        network, selected = (run := runs.load_run(folder)).network.parameters(), [run.selected_step]
    tuned = _part(Tuned, settings["finetune"]) if manifest.is_finetuned else None
    top = results_folder(folder, None)
    files = [*sorted(top.glob("[!.]*.json")), *sorted(top.glob("[!.]*/[!.]*.json"))]
    return Card(
        name=folder.resolve().name,
        digest=manifest.digest,
        simulated=data["simulated"],
        outcome="finished" if is_finished else "unfinished",
        purpose=settings["purpose"],
        **data["origin"],
        wardcast=manifest.environment["wardcast"],
        design=_part(Design, settings | settings["model"] | {"finetune": tuned}),
        first_weights=data.get("pretrained") or settings["init_from"],
        parameters=network and sum(weight.numel() for weight in network),  # type: ignore[arg-type]
        steps=max((entry["step"] for entry in log), default=0),
        selected_steps=selected,
        train_subjects=data.get("train_subjects"),
        tuning_subjects=data.get("tuning_subjects"),
        events=data.get("counts", {}).get("events"),
        sources=[_part(Source, each | {end: each[end][:10] for end in ("first", "last")}) for each in data["sources"]],
        alerts=[] if tuned else manifest.names["alerts"],
        concepts=[] if tuned else manifest.names["concepts"],
        left_out=manifest.left_out,
        attrition=[_part(AttritionStep, step) for step in data.get("attrition") or ()],
        curves=list(_curves(log)),
        evaluations=list(_evaluations([file for file in files if file.stem in KINDS], top, manifest.digest)),
        unread=[file.relative_to(folder).as_posix() for file in files if file.stem not in KINDS],
    )


def _part(kind: type[Aggregate], content: dict[str, Any]) -> Any:
    return kind(**{key: value for key, value in content.items() if key in kind.model_fields})


def _evaluations(files: list[Path], top: Path, digest: str) -> Iterator[Evaluation]:
    for folder in dict.fromkeys(file.parent for file in files):
        found = {file.stem: KINDS[file.stem].load(folder) for file in files if file.parent == folder}
        for result in (result for result in found.values() if stamp_of(result).run_digest != digest):
            raise WardcastError(f"{result.path_in(folder)} holds another run's results. Remove it, or make it again.")
        yield Evaluation.model_validate(found | {"name": None if folder == top else folder.name})


def _curves(log: list[dict[str, Any]]) -> Iterator[Curve]:
    """One batch's loss is noisy, so a long curve is averaged in runs."""
    for fold, split in dict.fromkeys((entry.get("fold"), entry["split"]) for entry in log):
        own = [entry for entry in log if (entry.get("fold"), entry["split"]) == (fold, split)]
        for measure in get_args(Measure):
            if entries := [entry for entry in own if measure in entry]:
                stride = -(-len(entries) // CURVE_POINTS)
                parts = [entries[first : first + stride] for first in range(0, len(entries), stride)]
                steps, values = [part[-1]["step"] for part in parts], [fmean(e[measure] for e in p) for p in parts]
                yield Curve(measure=measure, split=split, fold=fold, steps=steps, values=values)
