"""Reading a stored run."""

from pathlib import Path
from typing import Any

from cycleprompt.files import FilePath
from cycleprompt.results import Results
from cycleprompt.storage.store import Store
from cycleprompt.writers.sidecar_sync import iterate_current_results


def load(run: FilePath, method: str | None = None) -> Results[Any]:
    """Return the results of a run's present inputs, with the user's edits. For an evaluation, name the `method`."""
    with Store.open_for_reading(Path(run)) as store:
        return Results(filter(None, iterate_current_results(store, store.jobs.resolve_name(method))))
