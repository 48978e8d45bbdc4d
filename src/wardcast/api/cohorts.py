"""From a task file to a cohort."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from wardcast.api.inputs import Data, Location, located
from wardcast.files import require_apart, require_free, whole_folder

if TYPE_CHECKING:
    from wardcast.cohorts.cohort import Cohort

log = logging.getLogger(__name__)
TaskFile: TypeAlias = Location | Mapping[str, Any]
BATCH_ROWS = 500_000


def cohort(data: Data, task: TaskFile, out: Location | None = None, *, overwrite: bool = False) -> "Cohort":
    """Select and label the subjects of a task: a YAML file, or what one would hold. `out` is a folder."""
    from wardcast.cohorts.cohort import select_cohort
    from wardcast.cohorts.folder import MARKER, save_cohort
    from wardcast.cohorts.task import checked_task
    from wardcast.documents import read_yaml
    from wardcast.records import open_dataset

    path, written = (Path("The task"), dict(task)) if isinstance(task, Mapping) else (Path(task), read_yaml(Path(task)))
    checked = checked_task(written, path)
    if out is not None:
        require_apart(Path(out), data, task, *(path.parent / file for _, file in checked.subjects if file))
        require_free(Path(out), overwrite=overwrite, marker=MARKER)
    found = select_cohort(open_dataset(located(data), batch_rows=BATCH_ROWS), checked, path.parent)
    found.about["task"] = json.loads(json.dumps(written, default=str))
    for problem in found.about["problems"]:
        log.warning(problem)
    if out is not None:
        with whole_folder(Path(out), MARKER, overwrite=overwrite) as folder:
            save_cohort(found, folder)
    return found
