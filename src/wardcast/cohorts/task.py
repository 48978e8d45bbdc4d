"""The task file: who is asked, when, about what, and with how much of the record in view."""

import re
from datetime import date, datetime, time, timedelta
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import polars as pl
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from wardcast.documents import explained
from wardcast.errors import suggest
from wardcast.records.columns import DEATH, DISCHARGED_DEAD
from wardcast.store import HOUR
from wardcast.store.durations import UNITS, as_microseconds

DAY = 24 * HOUR
LONGEST = 200 * UNITS["y"][0]
MOST_EVENTS, DEEPEST = 500, 20
END_OF_DATA = "end_of_data"


def _length(given: Any) -> int:
    if (length := 0 if str(given) == "0" else as_microseconds(given)) is None:
        raise ValueError(f'"{given}" is no length of time. Give a number and one of {", ".join(UNITS)}, as in 30d')
    if abs(length) > LONGEST:
        raise ValueError(f'"{given}" is longer than 200 years')
    return round(length)


def spoken(length: int) -> str:
    """In the largest of the unambiguous units that divides it."""
    unit = next((unit for unit in ("y", "d", "h", "min") if length % UNITS[unit][0] == 0), "s")
    return f"{length / UNITS[unit][0]:.10g}{unit}" if length else "0h"


def _moment(given: Any) -> int:
    """A bare date counts whole, as a date-only event does."""
    try:
        given = given.strip() if isinstance(given, str) else given
        given = (date if len(given) <= 10 else datetime).fromisoformat(given) if isinstance(given, str) else given
        moment = given if isinstance(given, datetime) else datetime.combine(given, time.max)
    except (TypeError, ValueError) as error:
        raise ValueError(f'"{given}" is no date. Write it as 2020-01-31, or 2020-01-31 14:00') from error
    if moment.utcoffset():
        raise ValueError(
            f'"{given}" has a time zone. Write it on the clock of the data, which is UTC if that has zones'
        )
    return (moment.replace(tzinfo=None) - datetime(1970, 1, 1)) // timedelta(microseconds=1)


def _first_moment(given: Any) -> int:
    is_day = len(given.strip()) <= 10 if isinstance(given, str) else not isinstance(given, datetime)
    return _moment(given) - (DAY - 1) * is_day


def _expression(pattern: str) -> str:
    try:
        pl.Series([""]).str.contains(pattern)
    except pl.exceptions.PolarsError as error:
        raise ValueError(f'"{pattern}" is no regular expression, or uses look-around or a back-reference') from error
    return pattern


def _listed(given: Any) -> Any:
    items = given if isinstance(given, list | tuple) else [given]
    return [str(item) if isinstance(item, int | float) and not isinstance(item, bool) else item for item in items]


def _named(given: Any) -> Any:
    return {"event": given} if isinstance(given, str) else given


def _dated_or_named(given: Any) -> Any:
    return {"date": given} if re.match(r"\d{4}-\d", str(given)) else _named(given)


def _length_or_name(given: Any) -> Any:
    return given if isinstance(given, str) and given[:1].isalpha() else _length(given)


Length = Annotated[int, BeforeValidator(_length)]
Limit = Annotated[float, Field(ge=-1e38, le=1e38)]
Moment = Annotated[int, BeforeValidator(_moment)]
Texts = Annotated[list[Annotated[str, Field(min_length=1)]], BeforeValidator(_listed)]
Expression = Annotated[str, Field(min_length=1), AfterValidator(_expression)]
Expressions = Annotated[list[Expression], BeforeValidator(_listed)]


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def written_keys(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        """A key whose lines are commented out is not set."""
        if not isinstance(given, dict):
            raise ValueError(f"write it as `key: value`, with keys from: {', '.join(cls.written_keys())}")
        return {key: value for key, value in given.items() if value is not None or key not in cls.written_keys()}


class Event(Part):
    """Rows of the data; or any of several events; or one event that has another near it."""

    codes: Texts = []
    starts_with: Texts = []
    regex: Expressions = []
    negate: bool = False
    but: Texts = Field(default=[], alias="except")
    ignore_case: bool = False
    text: Expressions = []
    above: Limit | None = None
    at_least: Limit | None = None
    below: Limit | None = None
    at_most: Limit | None = None
    any_of: Texts = []
    primary: str | None = None
    secondary: str | None = None
    within: tuple[Length, Length] | None = None
    dated_by: Literal["later", "primary", "secondary"] = "later"

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        pair = {"primary", "secondary", "within"}
        if self.model_fields_set & {*pair, "dated_by"}:
            if self.model_fields_set - {"dated_by"} != pair or not (self.primary and self.secondary and self.within):
                raise ValueError("a combination takes primary, secondary and within, may take dated_by, and no more")
            if self.within[0] > self.within[1]:
                raise ValueError("`within` begins after it ends")
        elif self.any_of and self.model_fields_set != {"any_of"}:
            raise ValueError("any_of lists other events, and takes no other key")
        elif not (self.any_of or self.codes or self.starts_with or self.regex):
            raise ValueError("say which codes it is, with codes, starts_with or regex")
        floors, ceilings = {self.above, self.at_least} - {None}, {self.below, self.at_most} - {None}
        if any(floor > ceiling for floor in floors for ceiling in ceilings):  # type: ignore[operator]
            raise ValueError("no value meets all its limits. For either side of a range, join two events with any_of")
        return self

    @property
    def parts(self) -> list[str]:
        return [self.primary, self.secondary] if self.primary and self.secondary else self.any_of


BUILT_IN = {
    "birth": Event(regex=["^MEDS_BIRTH(//|$)"]),
    "death": Event(regex=[DEATH, DISCHARGED_DEAD]),
    "emigration": Event(regex=["^EMIGRATION(//|$)"]),
    "immigration": Event(regex=["^IMMIGRATION(//|$)"]),
    "any_event": Event(regex=["^MEDS_BIRTH(//|$)"], negate=True),
}


class Index(Part):
    date: Moment | None = None
    event: str | None = None
    offset: Length = 0
    which: Literal["first", "every"] = "first"
    unexposed: Literal["exclude", "sampled"] = "exclude"

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.model_fields_set != {"date"} if self.date is not None else self.event is None:
            raise ValueError("give either a date alone, or an event")
        if self.which == "every" and self.unexposed == "sampled":
            raise ValueError("the unexposed get one sampled date each, which goes with `which: first`")
        return self


class Criterion(Part):
    event: str
    since: Length | None = Field(None, alias="from")
    to: Length | None = None
    at_least: int = Field(1, ge=1)


class Ages(Part):
    min: int = Field(0, ge=0)
    max: int | None = Field(None, ge=0)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self


class Input(Part):
    until: Length = 0
    delays: dict[Expression, Annotated[Length, Field(ge=0)]] = {}

    @property
    def reach(self) -> int:
        return self.until + max(self.delays.values(), default=0)


class FollowUp(Part):
    since: Length = Field(0, alias="from")
    to: Annotated[int | str, BeforeValidator(_length_or_name)]
    known_until: Annotated[
        int | str | None, BeforeValidator(lambda given: given if given in ("last_event", "always") else _moment(given))
    ] = None


class Test(Part):
    split: str | None = None
    share: float | None = Field(default=None, ge=0, le=1)
    event: str | None = None
    date: Moment | None = None
    since: Annotated[int, BeforeValidator(_first_moment)] | None = Field(default=None, alias="from")

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if sum(given is not None for given in (self.split, self.share, self.event)) > 1:
            raise ValueError("choose its subjects by one of split, share and event")
        if self.split == "any" and self.since is None:
            raise ValueError("`split: any` leaves the choice to the calendar, and needs `from`")
        return self

    @property
    def own_split(self) -> str | None:
        """The data's split that is the test set, if one is."""
        return None if self.share is not None or self.event or self.split == "any" else self.split or "held_out"


class Lists(Part):
    keep: str | None = None
    drop: str | None = None


Criteria = Annotated[list[Annotated[Criterion, BeforeValidator(_named)]], BeforeValidator(_listed)]


class Task(Part):
    description: str = ""
    events: dict[str, Event] = Field({}, max_length=MOST_EVENTS)
    outcome: str | None = None
    index: Annotated[Index, BeforeValidator(_dated_or_named)]
    splits: Texts | None = None
    subjects: Lists = Lists()
    include: Criteria = Field([], max_length=MOST_EVENTS)
    exclude: Criteria = Field([], max_length=MOST_EVENTS)
    age: Ages | None = None
    prior_outcomes: Literal["exclude", "keep"] = "exclude"
    input: Input = Input()
    follow_up: FollowUp | None = None
    test: Test = Test()
    folds: int = Field(5, ge=1, le=100)
    seed: int = Field(0, ge=0, lt=2**31)

    @property
    def defined(self) -> dict[str, Event]:
        return BUILT_IN | self.events

    @property
    def start(self) -> int:
        """Of follow-up, from the index."""
        return self.follow_up.since if self.follow_up else max(self.input.reach, 0)

    @property
    def closing_event(self) -> str | None:
        to = self.follow_up.to if self.follow_up else END_OF_DATA
        return to if isinstance(to, str) and to != END_OF_DATA else None

    @property
    def test_period(self) -> int | None:
        """The earliest prediction time that an out-of-time test can have."""
        begins = self.test.date if self.test.date is not None else self.test.since
        return None if begins is None else begins + self.input.until

    @property
    def named(self) -> list[str]:
        """The events that the keys refer to."""
        criteria = (criterion.event for criterion in (*self.include, *self.exclude))
        given = (self.outcome, self.index.event, self.test.event, self.closing_event, *criteria)
        return [name for name in given if name is not None]

    @property
    def needed(self) -> list[str]:
        """With those that every task asks about, and all their parts."""
        names = {*self.named, "birth", "death", "emigration", "immigration"}
        for name, event in reversed(self.events.items()):
            names.update(event.parts if name in names else ())
        return [name for name in self.defined if name in names]

    @cached_property
    def confirmation(self) -> int:
        """How long after its date the outcome may first be known."""
        return self._looks_ahead()[self.outcome] if self.outcome else 0

    def closes(self, criterion: Criterion) -> int:
        return min(self.start, 0) if criterion.to is None else criterion.to

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        ahead, criteria = self._looks_ahead(), [*self.include, *self.exclude]
        for name in self.named:
            self._require_defined(name)
        if (self.outcome is None) != (self.follow_up is None):
            raise ValueError("an outcome and its follow_up go together. Give both, or neither to score only")
        start, remedy = spoken(self.start), "or begin follow_up later"
        if self.follow_up and isinstance(self.follow_up.to, int) and self.follow_up.to <= self.start:
            raise ValueError(f"follow_up ends at {spoken(self.follow_up.to)} and begins at {start}. End it later")
        if self.input.reach > self.start:
            raise ValueError(
                f"the input reaches to {spoken(self.input.reach)} from the index, its delays included, and follow-up "
                f"begins at {start}. The model would see the outcome. End the input earlier, {remedy}"
            )
        reaches = [(c.event, self.closes(c) + ahead[c.event]) for c in criteria]
        # A case-control design dates its rows by the outcome, alone or beside the verdict that there is none.
        if self.index.event and self.outcome not in (self.index.event, *self.defined[self.index.event].any_of):
            reaches += [(self.index.event, ahead[self.index.event] - self.index.offset)]
        for name, reach in reaches:
            if self.outcome and reach > self.start:
                raise ValueError(
                    f'"{name}" selects subjects by what is known at {spoken(reach)} from the index, and follow-up '
                    f"begins at {start}. They would have to survive until then. Look less far ahead, {remedy}"
                )
        for criterion in criteria:
            if criterion.since is not None and criterion.since > self.closes(criterion):
                raise ValueError(f'the window of "{criterion.event}" begins after it ends. The past is negative: -1y')
        if self.test.date is not None and (self.index.date is None or self.test.since is not None):
            raise ValueError("test.date moves a fixed index.date. With an index event, give test.from alone")
        if self.test.since is not None and self.index.date is not None:
            raise ValueError("test.from divides index events by their dates. With a fixed index.date, give test.date")
        if self.outcome and self.closing_event == self.outcome:
            raise ValueError("follow_up ends at the outcome, so nobody could be without it. Give a length, or an end")
        return self

    def _require_defined(self, name: str) -> None:
        if name not in self.defined:
            raise ValueError(f'no event is named "{name}". {suggest(name, self.defined)}')

    def _looks_ahead(self) -> dict[str, int]:
        """How long after its date each event may first be known. An event is made of earlier ones only."""
        ahead = {name: 0 for name in BUILT_IN if name not in self.events}
        depth = dict(ahead)
        for name, event in self.events.items():
            for part in event.parts:
                self._require_defined(part)
                if part not in ahead:
                    raise ValueError(f'"{name}" is made of "{part}". Define that above it')
            depth[name] = 1 + max((depth[part] for part in event.parts), default=0)
            if depth[name] > DEEPEST:
                raise ValueError(f'"{name}" is made of events more than {DEEPEST} deep. List them in one any_of')
            first, last = event.within or (0, 0)
            own = {"later": 0, "primary": max(last, 0), "secondary": max(-first, 0)}[event.dated_by]
            ahead[name] = own + max((ahead[part] for part in event.parts), default=0)
        return ahead


def checked_task(written: dict[str, Any], path: Path) -> Task:
    try:
        return Task.model_validate(written)
    except ValidationError as error:
        raise explained(error, path, {key for part in Part.__subclasses__() for key in part.written_keys()}) from error
