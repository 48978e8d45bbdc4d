"""What the baselines and the leak check read: the same records as the model, as tables."""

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
    def tables(self) -> dict[str, np.ndarray | csr_matrix]:
        timing = clocks(self.store, self.rows)
        present = self._present(self.feed.tokens, len(self.names["gbm_presence"]) - 1)
        return {
            "gbm": np.hstack([read_panel(self.store, self.rows), timing]),
            "gbm_presence": hstack([present, csr_matrix(timing[:, :1])], "csr"),
        }

    def codes_present(self) -> csr_matrix:
        return self._present(lambda code, _: code, len(self.store.code_names))

    def _present(self, column_of: Callable[[np.ndarray, np.ndarray], np.ndarray], columns: int) -> csr_matrix:
        """(rows, columns): 1 where such an event lies at or before the row's step."""
        store, subjects, cells = self.store, np.unique(self.rows.subject), []
        rows = pl.DataFrame({"subject": self.rows.subject, "through": self.rows.step}).with_row_index("row")
        for some in np.array_split(subjects, -(-len(subjects) // SUBJECTS_AT_ONCE)):
            steps = store.steps_of(some)
            events, size = store.events_of(steps), store.steps.size[steps]
            seen = {
                "subject": np.repeat(np.repeat(some, store.subjects.step_count[some]), size),
                "column": column_of(store.events.code[events], store.events.value[events]),
                "step": np.repeat(steps, size),
            }
            firsts = pl.DataFrame(seen).group_by("subject", "column").agg(pl.min("step"))
            found = firsts.join(rows, on="subject").filter(
                pl.col("step") <= pl.col("through"), pl.col("column") < columns
            )
            cells.append(found.select("row", pl.col("column").cast(pl.UInt32)))
        row, column = pl.concat(cells).to_numpy().T
        return csr_matrix((np.ones(len(row), np.float32), (row, column)), (len(rows), columns))
