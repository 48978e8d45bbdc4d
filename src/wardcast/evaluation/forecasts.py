"""How well the next step is forecast: its events, its time and its values."""

import numpy as np
import polars as pl
import torch
from torch import Tensor

from wardcast.evaluation.results import Forecasts, GapShare, NextEvents, NextTime, NextValues
from wardcast.model.heads import QUANTILES, Forecast
from wardcast.model.network import Network
from wardcast.store import FAMILIES, HOUR, ranges
from wardcast.training.feed import Feed

HOURS = (1.0, 8.0, 24.0, 720.0, 8760.0)  # those that are edges of the time bins are reported


class ForecastTally:
    """Keeps sums for each person, so that memory does not follow the events."""

    def __init__(self, network: Network, feed: Feed) -> None:
        self.heads, self.feed = network.heads, feed
        self.edges = np.round(np.array(self.heads.edge_hours) * HOUR)
        self.shown = [place for place, hours in enumerate(self.heads.edge_hours) if hours in HOURS]
        self.sums: dict[str, list[pl.DataFrame]] = {"events": [], "time": [], "values": []}

    def add(self, forecast: Forecast, chances: Tensor, steps: np.ndarray) -> None:
        """`steps` are the feed's own, one for each row of the forecast and of its tokens' `chances`."""
        store, subjects = self.feed.store, self.feed.store.subjects
        subject = np.searchsorted(subjects.first_step, steps, side="right") - 1
        has_next = steps + 1 < subjects.first_step[subject] + subjects.step_count[subject]
        # Near a registry's end, only a short gap could be seen.
        has_next &= store.followed_until - store.steps.time[steps] >= store.codebook["records"]["landmark_hours"] * HOUR
        if not len(rows := np.flatnonzero(has_next)):
            return
        steps, person, chance = steps[rows], subjects.group[subject[rows]], chances[rows]

        gap_bin = np.searchsorted(self.edges, store.steps.time[steps + 1] - store.steps.time[steps])
        gaps = self.heads.gap_probabilities(forecast)[rows, 1:].double().numpy()
        gaps /= gaps.sum(axis=1, keepdims=True)  # all that shares a row's time has been seen
        within = {f"predicted_{b}": gaps[:, : b + 1].sum(axis=1) for b in self.shown}
        within |= {f"observed_{b}": gap_bin <= b for b in self.shown}
        self._keep("time", person=person, log_loss=-np.log(gaps[np.arange(len(rows)), gap_bin] + 1e-12), **within)

        # With one step per event, the forecast is of the next timestamp's first event.
        size = np.ones_like(steps) if self.feed.by_event else store.steps.size[steps + 1]
        events, row = ranges(store.steps.first_event[steps + 1], size)[0], np.repeat(np.arange(len(rows)), size)
        code, value = store.events.code[events], store.events.value[events]
        token, top = self.feed.tokens(code, value), chance.topk(min(5, chance.shape[1])).indices.numpy()
        whole = store.events_of(steps + 1)
        in_step = self.feed.tokens(store.events.code[whole], store.events.value[whole])
        owner = np.repeat(np.arange(len(rows)), store.steps.size[steps + 1])
        hit, top_family = in_step == top[owner, 0], np.full(len(rows), -1)
        top_family[owner[hit]] = store.codes.family[store.events.code[whole[hit]]]
        measures = {
            "cross_entropy": -np.log(chance.numpy()[row, token].astype(np.float64) + 1e-12),
            "top_1": token == top[row, 0],
            "top_5": (token[:, None] == top[row]).any(axis=1),
            "set_top_1": top_family[row] == store.codes.family[code],
            "share": np.ones(len(row)),
        }
        shared = {name: values / size[row] for name, values in measures.items()}
        self._keep("events", person=person[row], family=store.codes.family[code], **shared)

        z = self.feed.standardised(code, value)
        if self.heads.values is not None and (has := ~np.isnan(z)).any():
            asked = (torch.from_numpy(each[has]) for each in (rows[row], token))
            error, levels = z[has, None] - self.heads.values(forecast.state, *asked).numpy(), np.array(QUANTILES)
            covered = {f"decile_{place}": column <= 0 for place, column in enumerate(error.T)}
            crps = 2 * np.maximum(levels * error, (levels - 1) * error).mean(axis=1)
            self._keep(
                "values", person=person[row[has]], crps=crps, error=np.abs(error[:, len(levels) // 2]), **covered
            )

    def _keep(self, table: str, **columns: np.ndarray) -> None:
        keys = [name for name in ("person", "family") if name in columns]
        sums = (
            pl.DataFrame(columns).group_by(keys, maintain_order=True).agg(pl.all().cast(pl.Float64).sum(), n=pl.len())
        )
        self.sums[table].append(sums)

    def results(self) -> Forecasts | None:
        if not self.sums["time"]:
            return None

        def totals(rows: pl.DataFrame) -> dict[str, float]:
            return rows.select(pl.exclude("person", "family").sum(), pl.n_unique("person")).row(0, named=True)

        events, found = pl.concat(self.sums["events"]), []
        families = {FAMILIES[family]: events.filter(family=family) for family in sorted(set(events["family"]))}
        for family, sums in ({"all": events} | families).items():
            total = totals(sums)
            means = {name: total[name] / total["share"] for name in ("cross_entropy", "top_1", "top_5", "set_top_1")}
            counts = {"family": family, "events": total["n"], "subjects": total["person"]}
            found.append(NextEvents.model_validate(counts | means | {"perplexity": np.exp(means["cross_entropy"])}))
        time, values = totals(pl.concat(self.sums["time"])), None
        gaps = [
            GapShare(
                within_hours=self.heads.edge_hours[b],
                predicted=time[f"predicted_{b}"] / time["n"],
                observed=time[f"observed_{b}"] / time["n"],
            )
            for b in self.shown
        ]
        if self.sums["values"]:
            total = totals(pl.concat(self.sums["values"]))
            values = NextValues(
                events=int(total["n"]),
                subjects=int(total["person"]),
                crps=total["crps"] / total["n"],
                median_error=total["error"] / total["n"],
                coverage=[total[f"decile_{place}"] / total["n"] for place in range(len(QUANTILES))],
            )
        next_time = NextTime(
            rows=int(time["n"]), subjects=int(time["person"]), log_loss=time["log_loss"] / time["n"], gaps=gaps
        )
        return Forecasts(next_events=found, next_time=next_time, next_values=values)
