"""The static report: one page that opens from disk, with no server and no network."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from cycleprompt.errors import SetupError
from cycleprompt.files import FilePath, write_atomically
from cycleprompt.review.overview import compute_overview
from cycleprompt.review.page import render_page
from cycleprompt.review.view import Document, RunView, encode_json
from cycleprompt.storage.jobs import make_relative
from cycleprompt.storage.store import Store
from cycleprompt.writers.sidecar_sync import create_sidecar_sync

BROWSER_IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".gif", ".webp", ".avif", ".bmp"})


def write_report(run: FilePath) -> Path:
    """Write `report.html` in the run directory, beside the thumbnails that it shows, and return its path."""
    path = Path(run) / "report.html"
    with Store.open_for_reading(Path(run)) as store:
        try:
            with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
                file.writelines(chunk.encode() for chunk in render_page(_iterate_documents(RunView(store))))
        except OSError as error:
            raise SetupError(f"Cannot write {path}: {error.strerror}.") from error
    return path


def _iterate_documents(view: RunView) -> Iterator[tuple[str, str]]:
    run = view.get_run()
    yield "run", encode_json(run)
    yield "overview", encode_json(compute_overview(view))
    for job_index, job in enumerate(run["jobs"]):
        yield from _iterate_job_documents(view, job["name"], job_index)


def _iterate_job_documents(view: RunView, job: str, job_index: int) -> Iterator[tuple[str, str]]:
    """Like an export, the report shows changes to sidecars that no rerun has imported."""
    sync, root = create_sidecar_sync(view.store, job), view.store.jobs.find_root(job)
    index = json.loads(view.get_index_json(job))
    summaries = {summary[0]: summary for summary in view.list_summaries(job)}
    for entry in index["entries"]:
        row_id = entry[0]
        sidecar = sync.load_state(row_id) if sync else None
        pending_edit = sidecar.find_pending_edit() if sidecar else None
        item = view.get_item(row_id, pending_edit)
        if pending_edit:
            entry[-2:] = item["decision"], item["is_replaced"]
            summaries[row_id][2] = item["output"] or ""
        yield f"item-{row_id}", encode_json(item | {"original_url": _find_original_url(view, item, root)})
    yield f"index-{job_index}", encode_json(index)
    yield f"summaries-{job_index}", encode_json(list(summaries.values()))


def _find_original_url(view: RunView, item: Document, root: Path | None) -> str | None:
    """Return the relative URL of the item's image file, if it exists and a browser can display it."""
    path, _ = view.store.items.get_source(item["row_id"], root)
    if path is None or path.suffix.lower() not in BROWSER_IMAGE_SUFFIXES or not os.path.isfile(path):
        return None
    relative_path = make_relative(path, Path(os.path.abspath(view.store.directory)))
    return path.as_uri() if os.path.isabs(relative_path) else quote(relative_path)
