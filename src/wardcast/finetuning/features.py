"""What the direct path, the baselines and the leak check read: the same records as the network, as tables."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import polars as pl
from scipy.sparse import csr_matrix, hstack

from wardcast.finetuning.examples import Examples, clocks
from wardcast.history import Panel
from wardcast.score.batch import read_panel
from wardcast.training.feed import Feed
from wardcast.training.settings import SequenceSettings, Settings
from wardcast.training.spelling import added_tokens

SUBJECTS_AT_ONCE = 5000
CLOCKS = ["age_at_prediction", "hours_since_last_event"]


class Features:
    """Codes that are excluded from the model's sequence are hidden from these too."""

    def __init__(self, examples: Examples, exclude: str | None) -> None:
        settings, book = Settings(history=False, sequence=SequenceSettings(exclude=exclude)), examples.store.codebook
        tokens = book["vocabulary"]["tokens"]
        self.feed = Feed(examples.store, settings, [*tokens, *added_tokens(examples.store, settings)])
        self.store, self.rows = self.feed.store, examples.rows._replace(step=self.feed.own_steps(examples.rows.step))
        self.names = {"gbm": [*Panel(**book["panel"]).columns, *CLOCKS], "gbm_presence": [*tokens, CLOCKS[0]]}

    @cached_property
    def panel(self) -> np.ndarray:
        return np.hstack([read_panel(self.store, self.rows), clocks(self.store, self.rows)])

    @cached_property
    def token_counts(self) -> csr_matrix:
        return self._counts(self.feed.tokens, len(self.names["gbm_presence"]) - 1)

    def table_for(self, scorer: str) -> np.ndarray | csr_matrix:
        if scorer == "gbm":
            return self.panel
        return hstack([self.token_counts.sign(), csr_matrix(clocks(self.store, self.rows)[:, :1])], "csr")

    def codes_present(self) -> csr_matrix:
        return self._counts(lambda code, _: code, len(self.store.code_names)).sign()

    def _counts(self, column_of: Callable[[np.ndarray, np.ndarray], np.ndarray], columns: int) -> csr_matrix:
        """(rows, columns): how many such events lie at or before the row's step."""
        store, subjects, cells = self.store, np.unique(self.rows.subject), []
        rows = pl.DataFrame({"subject": self.rows.subject, "step": self.rows.step}).with_row_index("row")
        for some in np.array_split(subjects, -(-len(subjects) // SUBJECTS_AT_ONCE)):
            steps = store.steps_of(some)
            events, size = store.events_of(steps), store.steps.size[steps]
            columns_seen = column_of(store.events.code[events], store.events.value[events])
            owner = np.repeat(np.repeat(some, store.subjects.step_count[some]), size)
            seen = pl.DataFrame({"subject": owner, "column": columns_seen, "step": np.repeat(steps, size)})
            # Each event is counted at the first step that is asked about, and later ones add those counts up.
            asked = rows.filter(pl.col("subject").is_in(some)).select("subject", "step").unique().sort("step")
            seen = seen.filter(pl.col("column") < columns).join_asof(
                asked, on="step", by="subject", strategy="forward", coalesce=False, check_sortedness=False
            )
            counts = seen.drop_nulls().group_by("subject", "column", since="step_right").len().sort("since")
            pairs = counts.select("subject", "column").unique().join(rows, on="subject").sort("step")
            totals = counts.with_columns(pl.col("len").cum_sum().over("subject", "column"))
            found = pairs.join_asof(
                totals, left_on="step", right_on="since", by=["subject", "column"], check_sortedness=False
            )
            cells.append(found.drop_nulls().select(pl.col("row", "column", "len").cast(pl.UInt32)))
        row, column, count = pl.concat(cells).to_numpy().T
        return csr_matrix((count.astype(np.float32), (row, column)), (len(rows), columns))
