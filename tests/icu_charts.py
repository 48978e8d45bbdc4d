"""MIMIC-shaped records with cultures and antibiotic orders, written by hand or drawn at random, and their labels."""

import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
from charts import ADMISSION, DEATH, DISCHARGE, at_hour, hours

from wardcast.clinical.own_files import read_definitions
from wardcast.preparation.labeller import Labeller
from wardcast.preparation.rulebook import meanings_of, rulebook_for
from wardcast.preparation.survey import survey
from wardcast.records import EVENT_SCHEMA, open_dataset
from wardcast.store import EndReason
from wardcast.store.label_settings import LabelSettings

Entry = tuple[Any, ...]
CODES = {
    "admission": ADMISSION, "discharge": DISCHARGE, "death": DEATH, "died": "HOSPITAL_DISCHARGE//DIED",
    "icu": "ICU_ADMISSION//MICU", "icu_end": "ICU_DISCHARGE//MICU", "note": "TRANSFER_TO//transfer//Medicine",
    "heart_rate": "LAB//220045//bpm", "resp_rate": "LAB//220210//insp/min", "spo2": "LAB//220277//%",
    "celsius": "LAB//223762//°C", "fahrenheit": "LAB//223761//°F",
    "sbp": "LAB//220179//mmHg", "sbp_line": "LAB//220050//mmHg", "map": "LAB//220181//mmHg",
    "map_line": "LAB//220052//mmHg", "eye": "LAB//220739//UNK", "verbal": "LAB//223900//UNK",
    "motor": "LAB//223901//UNK", "fio2": "LAB//223835//UNK", "po2": "LAB//RESULT//50821//mm Hg",
    "specimen": "LAB//RESULT//52033//UNK", "urine": "SUBJECT_FLUID_OUTPUT//226559//ml",
    "void": "SUBJECT_FLUID_OUTPUT//226560//ml", "weight": "LAB//224639//kg", "admission_weight": "LAB//226512//kg",
    "creatinine": "LAB//RESULT//50912//mg/dL", "bilirubin": "LAB//RESULT//50885//mg/dL",
    "platelets": "LAB//RESULT//51265//K/uL", "wbc": "LAB//RESULT//51301//K/uL",
    "lactate": "LAB//RESULT//50813//mmol/L", "potassium": "LAB//RESULT//50971//mEq/L",
    "sodium": "LAB//RESULT//50983//mEq/L", "glucose": "LAB//RESULT//50931//mg/dL",
    "hemoglobin": "LAB//RESULT//51222//g/dL", "inr": "LAB//RESULT//51237//UNK",
    "bicarbonate": "LAB//RESULT//50882//mEq/L", "ph": "LAB//RESULT//50820//units",
    "ventilation": "PROCEDURE//START//225792", "ventilation_end": "PROCEDURE//END//225792",
    "mask": "PROCEDURE//START//225794", "mask_end": "PROCEDURE//END//225794",
    "dialysis": "PROCEDURE//START//225802", "x_ray": "PROCEDURE//START//225459",
    "dialysis_patient": "LAB//225126//UNK", "end_stage_renal_disease": "DIAGNOSIS//ICD//10//N186",
}  # fmt: skip
DRUGS = {
    "norepinephrine": 221906, "epinephrine": 221289, "dopamine": 221662, "dobutamine": 221653, "vasopressin": 222315,
    "phenylephrine": 221749,
}  # fmt: skip
CODES |= {drug: f"INFUSION_START//{item}" for drug, item in DRUGS.items()}
CODES |= {f"{drug}_end": f"INFUSION_END//{item}" for drug, item in DRUGS.items()}
SIDECARS = {"culture": "microbiology", "antibiotic": "antibiotic_orders"}

# The first is normal. The others lie on a cut-off or next to one, or are impossible.
VITALS = {
    "heart_rate": [80, 90, 91, 59, 101, 0], "resp_rate": [16, 20, 21, 22, 0], "spo2": [97, 92, 91],
    "celsius": [37, 38, 38.1, 36, 35.9, 99], "fahrenheit": [98.6, 100.4, 100.5, 96.8, 96.7],
    "sbp": [120, 101, 100, 89, 141], "sbp_line": [120, 101, 100, 0], "map": [80, 70, 69, 64],
    "map_line": [80, 70, 64, -20],
}  # fmt: skip
LABS = {
    "platelets": [250, 150, 149, 100, 99, 50, 49, 20, 19], "bilirubin": [0.5, 1.1, 1.2, 1.9, 2, 5.9, 6, 11.9, 12],
    "wbc": [8, 12, 12.1, 4, 3.9], "lactate": [1, 2.1], "potassium": [4, 5.6, 2.9], "sodium": [140, 129, 151],
    "glucose": [100, 69, 251], "hemoglobin": [12, 6.9], "inr": [1, 1.6], "bicarbonate": [24, 17], "ph": [7.4, 7.29],
}  # fmt: skip
MINUTE = 1 / 60


def events_of(*records: list[Entry]) -> pl.DataFrame:
    """Subjects 1, 2, ..., each from (hour, name in CODES or code[, number or text[, visit id]])."""
    rows = []
    for subject, record in enumerate(records, 1):
        for hour, name, value, visit_id in ((*entry, None, None)[:4] for entry in record):
            number, text = (None, value) if isinstance(value, str) else (value, None)
            rows.append((subject, at_hour(hour), CODES.get(name, name), number, visit_id, text))
    events = pl.DataFrame(rows, schema={**EVENT_SCHEMA, "text_value": pl.String}, orient="row")
    return events.with_columns(pl.col("time").dt.round("1s")).sort("subject_id", "time", maintain_order=True)


def write_meds(events: pl.DataFrame, folder: Path, metadata: dict[str, str] | None = None) -> Path:
    """The codes `culture` and `antibiotic` go to the sidecars."""
    for part in ("data", "sidecars", "metadata"):
        (folder / part).mkdir(parents=True)
    (folder / "metadata/dataset.json").write_text(json.dumps({"dates": "shifted"} if metadata is None else metadata))
    events.filter(~pl.col("code").is_in(list(SIDECARS))).write_parquet(folder / "data/0.parquet")
    for code, name in SIDECARS.items():
        events.filter(code=code).select("subject_id", "time").write_parquet(folder / f"sidecars/{name}.parquet")
    return folder


class LabelledData:
    """All subjects of a MEDS folder, through every rule of its mapping. Times are given in hours, visit by visit."""

    def __init__(self, folder: Path, **settings: Any) -> None:
        data, definitions = open_dataset(folder), read_definitions([], LabelSettings(**settings))
        found = survey(data, None, values=False)
        registry, mapping = definitions.registry, definitions.mapping_for(found.codes)
        book = rulebook_for(
            data, found.uses, meanings_of(found, registry, mapping), registry, mapping, whole_mapping=True
        )
        labeller = Labeller(book, found, data)
        events = pl.concat(batch.events for batch in data.batches(text=labeller.reads_text))
        labels = labeller.label(events, fixed_order=False)
        self.book, self.rules, self.outcomes = book, labeller.rules, labeller.outcomes(labels)
        self.chart, self.step_flags, self.evidence = labels.chart, labels.flags, labels.evidence

    def onsets(self, concept: str) -> list[float | None]:
        return hours(self.evidence.summary.onset[:, self.book.concepts.index(concept)])

    def observed(self, concept: str) -> list[bool]:
        return self.evidence.summary.observed[:, self.book.concepts.index(concept)].tolist()

    def flags(self, concept: str) -> dict[float, int]:
        flags = self.step_flags[:, self.book.concepts.index(concept)]
        return dict(zip(hours(self.chart.timeline.time), flags.tolist(), strict=True))

    def assessments(self, channel: str) -> pl.DataFrame:
        """`visit`, `time` and `value` of a score or a measure."""
        readings = self.evidence.labelled.readings
        rows = np.flatnonzero(readings.channel == self.rules.channels[channel])
        step = np.searchsorted(readings.offsets, rows, side="right") - 1
        return pl.DataFrame({"visit": readings.visit[step], "time": readings.time[step], "value": readings.value[rows]})

    def values(self, channel: str) -> dict[float, float]:
        return {hours(time): value for _, time, value in self.assessments(channel).rows()}

    def alert(self, event: str) -> list[tuple[float | None, float | None, float | None, str]]:
        """When the risk begins, the onset, the end of follow-up and its reason."""
        onset, end, reason, entry, _ = (table[:, list(self.book.outcomes).index(event)] for table in self.outcomes)
        reasons = [EndReason(each).name.lower() for each in reason]
        return list(zip(hours(entry), hours(onset), hours(end), reasons, strict=True))


def labelled(events: pl.DataFrame, metadata: dict[str, str] | None = None, **settings: Any) -> LabelledData:
    with TemporaryDirectory() as folder:
        return LabelledData(write_meds(events, Path(folder), metadata), **settings)


def admitted(*entries: Entry, **settings: Any) -> LabelledData:
    """One subject, who is admitted at hour 0.

    Another, who has no visit, shows that the codes are MIMIC's and that an admission lasts until its discharge.
    """
    return labelled(events_of([(0, "admission"), *entries], [(-1, "spo2", 97), (-1, "discharge")]), **settings)


def random_icu_events(seed: int, subjects: int) -> pl.DataFrame:
    """About 400 rows a subject. Most times are whole hours, so they often lie exactly on a window's edge."""
    return events_of(*(list(_record(np.random.default_rng([seed, subject]))) for subject in range(subjects)))


def _pick(random: np.random.Generator, choices: Any) -> Any:
    return choices[random.integers(len(choices))]


def _record(random: np.random.Generator) -> Iterator[Entry]:
    hour, creatinine = 0, _pick(random, [0.4, 0.6, 0.8, 1, 1.2, 2, 3.7])
    for visit_id in range(1, random.integers(2, 5)):
        for before in random.choice([2, 72, 168, 169, 720, 8760, 8761], random.integers(3)):  # as an outpatient
            yield hour - before, "creatinine", round(creatinine * _pick(random, [0.5, 1, 1.5]), 2)
            yield from ((hour - before, name, _pick(random, LABS[name])) for name in list(LABS)[: random.integers(3)])
        length = _pick(random, [8, 30, 60, 100, 200, 400])
        yield hour, "admission", None, visit_id
        for at, name, *value in _stay(random, length, creatinine):
            if at <= length + 2:  # some trail the discharge
                yield hour + at, name, *(value or [None]), visit_id if 0 <= at <= length else None
        hour += length
        if random.random() < 0.05:
            yield hour, "end_stage_renal_disease", None, visit_id
        if (ending := random.random()) < 0.08:
            yield hour, "death"
            return
        if ending < 0.9:
            yield hour, "discharge", None, visit_id
        hour += _pick(random, [3, 24, 100, 720, 721, 8700])


def _stay(random: np.random.Generator, length: int, creatinine: float) -> Iterator[Entry]:
    def moments(most: int) -> list[int]:
        return sorted(random.integers(0, length + 1, random.integers(most + 1)).tolist())

    sickness = _pick(random, [0.03, 0.15, 0.5])

    def reading(choices: list[Any]) -> Any:
        return _pick(random, choices) if random.random() < sickness else choices[0]

    for table, most in ((VITALS, 25), (LABS, 8)):
        for at in moments(most):
            for name in random.choice(list(table), random.integers(1, 6)):
                yield at, name, reading(table[name])
    for at in moments(10):
        if random.random() < sickness:
            creatinine = _pick(
                random, [creatinine + 0.2, creatinine + 0.3, creatinine * _pick(random, [0.5, 1.5, 2, 3])]
            )
        yield at, "creatinine", round(creatinine, 2)
    for at in moments(8):
        for name, best in (("eye", 4), ("verbal", 5), ("motor", 6)):
            score = "No Response-ETT" if name == "verbal" and random.random() < 0.1 else best
            score = _pick(random, [1, *range(1, best)]) if random.random() < sickness else score
            yield at + _pick(random, [0, 0, 0, 0, 10, 15, 16, 30]) * MINUTE, name, score
    for at in moments(6):
        for _ in range(random.integers(1, 3)):
            fio2 = _pick(random, [21, 40, 50, 100, 0.5, 1, 5])
            yield at + _pick(random, [0, -1, -4, -4 - MINUTE, 10 * MINUTE]), "fio2", fio2
            yield at, "po2", reading([420, 200, 199, 150, 149, 100, 99, 50, 49])
            yield (
                at + _pick(random, [0, 0, 0, -15, 15, 16]) * MINUTE,
                "specimen",
                _pick(random, ["ART.", "ART.", "VEN."]),
            )
            at += _pick(random, [10, 30]) * MINUTE
    doses = {"dopamine": [5, 5.1, 15, 15.1, 0, None], "dobutamine": [5]}
    for name in ("icu", "ventilation", "mask", *DRUGS):
        for at in moments(3 if name in ("icu", "ventilation") or random.random() < sickness else 0):
            at = at // 4 if name == "icu" else at
            yield at, name, _pick(random, doses.get(name, [0.05, 0.1, 0.11, None])) if name in DRUGS else None
            if random.random() < 0.8:
                yield at + _pick(random, [0, 1, 6, 24, 48, 100]), f"{name}_end", 250 if name in DRUGS else None
    for name, choices in (("weight", [60, 80, 100, 5]), ("admission_weight", [80, 100])):
        yield from ((at // 2, name, _pick(random, choices)) for at in moments(2))
    at = 0
    for _ in range(random.integers(4)):
        per_hour, gaps = reading([80, 0, 0, 8, 20, 24, 30, 40, 40]), _pick(random, [[1], [1, 2], [0, 0.5, 2, 6, 7]])
        at += _pick(random, [0, 1, 6, 24, 25])
        for _ in range(random.integers(5, 30)):
            at += (gap := _pick(random, gaps))
            yield at, _pick(random, ["urine", "void"]), per_hour * gap
    for name, value, share in (("dialysis", None, 0.08), ("x_ray", None, 0.3), ("dialysis_patient", 0, 0.2)):
        yield from ((at, name, value) for at in moments(2) if random.random() < share)
    yield from ((at, "dialysis_patient", 1) for at in moments(1) if random.random() < 0.05)
    for at in moments(3):
        at += _pick(random, [0, 0, -30, 0.1])
        yield at, "culture"
        yield at + _pick(random, [0, 2, -2, 24, 72, 72 + MINUTE, -24, -24 - MINUTE]), "antibiotic"
