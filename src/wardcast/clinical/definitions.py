"""The schema of the definition files, and the ones that ship with the package."""

import re
from functools import cache
from importlib.resources import files
from typing import Annotated, Any, Literal, Self, get_args

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from wardcast.store import LabelSettings, as_hours


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise ValueError(f"not a regular expression ({error}). Correct it") from error
    return pattern


def is_expression(text: str) -> bool:
    """Text that begins with `^` or `(?` is a regular expression. Other text is a code, with `*` for any letters."""
    return text.startswith(("^", "(?"))


def _as_pattern(given: Any) -> str:
    """One pattern for a code, a regular expression or a list of them."""
    entries = given if isinstance(given, list) else [given]
    if not entries or not all(type(entry) in (str, int, float) and entry != "" for entry in entries):
        raise ValueError('give a code, or a list of codes. Put one that YAML could misread in quotes, as in "NO"')
    expressions = [_compiles(text) for text in map(str, entries) if is_expression(text)]
    if codes := [text for text in map(str, entries) if not is_expression(text)]:
        expressions.append("^(" + "|".join(".*".join(map(re.escape, code.split("*"))) for code in codes) + ")$")
    if len(expressions) == 1:
        return expressions[0]
    # A flag such as (?i) must govern only its own entry.
    return "|".join(re.sub(r"(?s)^(?:\(\?([a-z]+)\))?(.+)", r"(?\1:\2)", each) for each in expressions)


def _not_yes_or_no(given: Any) -> Any:
    if isinstance(given, bool):
        raise ValueError("it is read as yes or no. Give a number")
    return given


Listed = BeforeValidator(lambda given: given if isinstance(given, list) else [given])
Names = Annotated[list[str], Listed]
Pattern = Annotated[str, AfterValidator(_compiles)]
CodePattern = Annotated[Pattern, BeforeValidator(_as_pattern)]
Number = Annotated[float, BeforeValidator(_not_yes_or_no)]
Count = Annotated[int, BeforeValidator(_not_yes_or_no)]
Hours = Annotated[Number, Field(gt=0, le=1e6), BeforeValidator(as_hours)]
CodeSystem = Literal["icd", "atc"]
Bedside = Literal["news2", "qsofa", "sofa"]  # the scores that a store keeps, as baselines
BEDSIDE: tuple[Bedside, ...] = get_args(Bedside)


class Definition(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    def _require_one(self, *keys: str) -> None:
        if sum(bool(getattr(self, key)) for key in keys) != 1:
            raise ValueError(f"give exactly one of {', '.join(keys)}")


class Conversion(Definition):
    """(value + add) * multiply / divide is in the signal's unit."""

    add: Number = 0
    multiply: Number = Field(default=1, gt=0)
    divide: Number = Field(default=1, gt=0)

    def applied(self, value: Any) -> Any:
        """To a number or an array."""
        return (value + self.add) * (self.multiply / self.divide)


class Signal(Definition):
    loinc: str | None = None
    unit: str
    plausible: tuple[Number, Number]
    usual: tuple[Number | None, Number | None] = (None, None)
    convert: dict[str, Conversion] = {}
    may_be_fraction: bool = False
    vital: bool = False  # taken at the bedside, and not in a laboratory

    @model_validator(mode="after")
    def lowest_comes_first(self) -> Self:
        if self.plausible[0] >= self.plausible[1]:
            raise ValueError("write `plausible` as [lowest, highest]")
        low, high = self.usual
        if low is not None and high is not None and low > high:
            raise ValueError("write `usual` as [lowest, highest]")
        return self


class Course(Definition):
    """What lasts from a code with the role `start` to the next with the role `stop`, or for `hours` at most."""

    start: str
    stop: str
    hours: Hours = 14 * 24
    vasopressor: bool = False
    usual_dose: Number = Field(default=1, gt=0)  # stands in where the chart has no dose in mcg/kg/min


class Leg(Definition):
    """One way to meet a concept or to earn points. Every condition given must hold for the same reading."""

    signal: Names = []
    score: str | None = None
    course: str | None = None
    role: str | None = None
    code: CodePattern | None = None
    above: Number | None = None
    at_least: Number | None = None
    below: Number | None = None
    at_most: Number | None = None
    rise: Number | None = Field(default=None, gt=0)
    ratio: Number | None = Field(default=None, gt=1)
    within_hours: Hours | None = None
    unit: str | None = None  # of the limits, in a user's file; they are converted as it is read
    during: str | None = None
    points: Count = Field(default=1, ge=1, le=1000)
    for_hours: Hours | None = None
    kdigo: Literal["creatinine", "baseline", "urine", "dialysis"] | None = None  # which setting governs it

    @model_validator(mode="after")
    def can_be_met(self) -> Self:
        self._require_one("signal", "score", "course", "role", "code")
        if (self.rise is None and self.ratio is None) != (self.within_hours is None):
            raise ValueError("`rise` and `ratio` go with `within_hours`. Give both")
        lows = [limit for limit in (self.above, self.at_least) if limit is not None]
        highs = [limit for limit in (self.below, self.at_most) if limit is not None]
        is_exact = self.at_least == self.at_most and len(lows) == len(highs) == 1 and self.at_most is not None
        if lows and highs and max(lows) >= min(highs) and not is_exact:
            raise ValueError("no reading meets both limits. For one or the other, list two legs")
        if (self.signal or self.score) and not self.reads_values:
            raise ValueError("give a limit: above, at_least, below, at_most, rise or ratio")
        return self

    @property
    def reads_values(self) -> bool:
        return any(
            limit is not None for limit in (self.above, self.at_least, self.below, self.at_most, self.within_hours)
        )

    @property
    def channels(self) -> list[str]:
        """What it reads, each as `kind:name`."""
        named = (f"{kind}:{name}" for kind in ("score", "course", "role", "code") if (name := getattr(self, kind)))
        return [*(f"signal:{name}" for name in self.signal), *named]


Legs = Annotated[list[Leg], Listed, Field(min_length=1)]


class Score(Definition):
    """The sum over `parts` of the most points that any of the part's legs has earned in the last `hours`."""

    parts: dict[str, Legs] = Field(min_length=1)
    hours: Hours
    reading: Literal["latest", "worst"] = "latest"  # `latest`: a newer reading replaces the points
    fewest_parts: Count = Field(default=1, ge=1)  # measured in the visit, before there is a score
    across_visits: bool = False
    source: str | None = None

    @model_validator(mode="after")
    def can_be_assessed(self) -> Self:
        if self.fewest_parts > len(self.parts):
            raise ValueError(f"it has fewer parts than `fewest_parts`. Give {len(self.parts)} at most")
        return self


class Concept(Definition):
    when: Legs
    recurring_hours: Number = Field(default=0, ge=0, le=1e6)
    implied_by: str | None = None
    observed_by: str | None = None  # a role whose codes show that the concept would have been charted
    unless: Names = []  # roles from whose first code on the patient is not at risk
    active_during: Names = []
    source: str | None = None


class Alert(Definition):
    concept: str | None = None
    role: str | None = None
    code: CodePattern | None = None
    end_of: Names = []  # courses: at risk while one runs, until none does
    off_hours: float = Field(default=0, ge=0, le=1e6)  # for so long
    discharged: bool = False
    scope: Literal["visit", "record", "after_discharge"] = "visit"
    within_hours: Hours | None = None  # of the discharge
    horizons_hours: Annotated[list[Hours], Listed] = []  # in place of the run's
    good: bool = False  # it takes a living patient, and is trained only when asked for
    source: str | None = None

    @model_validator(mode="after")
    def has_one_onset(self) -> Self:
        self._require_one("concept", "role", "code", "end_of", "discharged")
        if self.scope != "visit" and not self.channel:
            raise ValueError("only an event that has a `role` or a `code` can be followed beyond the visit")
        if (self.scope == "after_discharge") != (self.within_hours is not None):
            raise ValueError("`scope: after_discharge` goes with `within_hours`. Give both")
        return self

    @property
    def channel(self) -> str | None:
        return f"role:{self.role}" if self.role else f"code:{self.code}" if self.code else None


class TaskSet(Definition):
    concepts: Names = []
    alerts: Names = []


class Registry(Definition):
    """What is the same in every hospital."""

    signals: dict[str, Signal]
    unit_spellings: dict[str, Names]
    courses: dict[str, Course]
    scores: dict[str, Score]
    concepts: dict[str, Concept]
    alerts: dict[str, Alert]
    task_sets: dict[str, TaskSet]
    families: dict[str, Pattern]
    code_systems: dict[CodeSystem, Pattern]
    drug_classes: dict[str, Pattern]
    settings: LabelSettings = LabelSettings()

    def own_legs(self, concept: str) -> list[Leg]:
        """As the settings have them."""
        chosen = self.settings
        used = {
            None: True,
            "creatinine": chosen.aki_creatinine,
            "baseline": chosen.aki_creatinine and chosen.aki_baseline_days > 0,
            "urine": chosen.aki_urine != "never",
            "dialysis": chosen.aki_dialysis,
        }
        place = {"during": "icu" if chosen.aki_urine == "icu" else None}
        legs = self.concepts[concept].when
        return [leg.model_copy(update=place) if leg.kdigo == "urine" else leg for leg in legs if used[leg.kdigo]]

    def legs(self, concept: str) -> list[Leg]:
        """The concept's own legs, and those of the more severe concepts that imply it."""
        severer = self.concepts[concept].implied_by
        return self.own_legs(concept) + (self.legs(severer) if severer else [])

    def every_leg(self, but_score: str | None = None) -> list[Leg]:
        scores = (score for name, score in self.scores.items() if name != but_score)
        scored = (leg for score in scores for legs in score.parts.values() for leg in legs)
        return [*scored, *(leg for concept in self.concepts for leg in self.own_legs(concept))]

    def conversion(self, signal: str, unit: str) -> Conversion | None:
        """From `unit` to the signal's own. Letter case and spaces never matter."""

        def plain(unit: str) -> str:
            return unit.replace(" ", "").casefold()

        spelling = {plain(other): plain(unit) for unit, others in self.unit_spellings.items() for other in others}
        own = self.signals[signal]
        known = {spelling.get(plain(u), plain(u)): rule for u, rule in (own.convert | {own.unit: Conversion()}).items()}
        return known.get(spelling.get(plain(unit), plain(unit)))


class Infusions(Definition):
    """The codes that start and stop each drug's course. `{drug}` stands for the drug's pattern."""

    start: Pattern
    stop: Pattern
    drugs: dict[str, Pattern]
    hours: Hours | None = None
    has_doses: bool = False  # a start's value is in mcg/kg/min


class Mapping(Definition):
    """What one source's codes mean."""

    name: str
    marked_by: Pattern | None = None  # the data is not this source's unless some code matches
    caveat: str | None = None  # a warning for whoever prepares such data
    measurement: Pattern
    items: dict[str, Names] = {}
    items_are_signal_names: bool = False
    no_unit: str | None = None
    item_units: dict[str, str] = {}
    codes: dict[str, dict[str, str]] = {}  # by signal: whole codes, each with its unit
    vitals: CodePattern | None = None  # the measurements that are taken at the bedside, besides the `vital` signals
    drug_item: Pattern | None = None
    drug_items: dict[str, Names] = {}
    infusions: Infusions | None = None
    course_hours: dict[str, Hours] = {}
    roles: dict[str, CodePattern]
    role_texts: dict[str, Pattern] = {}  # a row has such a role only if its text value matches too
    label_only: Names
    cut_short_by: str | None = None
    degenerate: dict[str, str] = {}  # alert events that mean nothing here, with the reason
    has_pseudotime: bool = False  # whoever extracted it, as the source has no dates
    has_cultures: bool = False  # the source has them, so a task set with Sepsis-3 insists on their sidecar

    def role_patterns(self, registry: Registry) -> dict[str, str]:
        """Its roles, those that its infusions give, and each `code` of a rule as a role of its own."""
        given = {}
        if infusions := self.infusions:
            courses = {drug: registry.courses[name] for name, drug in infusions.drugs.items()}
            for drug, course in courses.items():
                given[course.start] = infusions.start.replace("{drug}", f"({drug})")
                given[course.stop] = infusions.stop.replace("{drug}", f"({drug})")
            if pressors := "|".join(drug for drug, course in courses.items() if course.vasopressor):
                given["vasopressor_start"] = infusions.start.replace("{drug}", f"({pressors})")
        rules: list[Leg | Alert] = [*registry.every_leg(), *registry.alerts.values()]
        return given | self.roles | {rule.code: rule.code for rule in rules if rule.code}

    def hours_of(self, course: str, registry: Registry) -> float:
        infused = self.infusions.hours if self.infusions and course in self.infusions.drugs else None
        return self.course_hours.get(course, infused or registry.courses[course].hours)


def _read(name: str) -> dict[str, Any]:
    return yaml.safe_load(files(__package__).joinpath(name).read_text(encoding="utf-8"))


@cache
def builtin_registry() -> Registry:
    parts = ("signals", "scores", "concepts", "alerts", "codes")
    return Registry(**{key: section for part in parts for key, section in _read(f"{part}.yaml").items()})


@cache
def builtin_mappings() -> list[Mapping]:
    """The general mapping first, then each source's, which adds to it or to the one that it `extends`."""
    names = [entry.name.removesuffix(".yaml") for entry in files(__package__).joinpath("sources").iterdir()]
    return [Mapping(name=name, **_inherited(name)) for name in sorted(names, key=lambda name: (name != "meds", name))]


def extended(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """A mapping's tables gain the entries of `own`, and its label-only roles stay so. Its other keys are replaced."""
    tables = ("items", "item_units", "codes", "drug_items", "course_hours", "roles", "role_texts", "degenerate")
    merged = {key: base.get(key, {}) | own[key] for key in tables if key in own}
    return base | own | merged | {"label_only": list(dict.fromkeys([*base["label_only"], *own.get("label_only", [])]))}


@cache
def _inherited(name: str) -> dict[str, Any]:
    own = _read(f"sources/{name}.yaml")
    return own if name == "meds" else extended(_inherited(own.pop("extends", "meds")), own)
