"""The HTTP interface of the review server."""

import asyncio
import re
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from cycleprompt.errors import CyclePromptError, ItemError, format_one_line
from cycleprompt.review.access import create_access_middleware
from cycleprompt.review.editing import EditRequest, InvalidEditError, RunEditor
from cycleprompt.review.originals import load_original_image
from cycleprompt.review.overview import compute_overview
from cycleprompt.review.page import render_page
from cycleprompt.review.view import Document, ItemNotFoundError, RunView, encode_json
from cycleprompt.storage.edits import EditConflictError

T = TypeVar("T")

ROW_ID = r"{row_id:[0-9]{1,15}}"
ROW_ID_LIST = re.compile(r"[0-9]{1,15}(,[0-9]{1,15})*")
STATUS_BY_ERROR: dict[type[Exception], int] = {ItemNotFoundError: 404, ItemError: 404, InvalidEditError: 400}


@dataclass(frozen=True)
class ViewWorker:
    """A database connection and the one thread that uses it."""

    view: RunView
    executor: Executor

    async def call(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self.executor, function, *arguments)


class ReviewRoutes:
    """`scanner` runs the queries that read a whole run, so that they never delay `worker`, which saves edits."""

    def __init__(self, worker: ViewWorker, scanner: ViewWorker) -> None:
        self._worker, self._scanner = worker, scanner
        self._view, self.editor = worker.view, RunEditor(worker.view)

    def create_application(self, token: str) -> web.Application:
        application = web.Application(middlewares=[create_access_middleware(token), _translate_errors])
        application.add_routes(
            [
                web.get("/{token}", self._redirect_to_page),
                web.get("/{token}/", self._get_page),
                web.get("/{token}/api/run", self._get_run),
                web.get("/{token}/api/index", self._get_index),
                web.get("/{token}/api/summaries", self._get_summaries),
                web.get("/{token}/api/overview", self._get_overview),
                web.get("/{token}/api/row", self._find_row),
                web.get("/{token}/api/items/" + ROW_ID, self._get_item),
                web.post("/{token}/api/items/" + ROW_ID, self._edit_item),
                web.get("/{token}/originals/" + ROW_ID, self._get_original),
                web.get("/{token}/pictures/{prefix}/{digest:[0-9a-f]{32}}.jpg", self._get_stored_image),
            ]
        )
        return application

    def _describe_run(self) -> Document:
        """`data_version` counts other processes' commits, and `edit_count` the edits through this server."""
        versions = {"data_version": self._view.queries.get_data_version(), "edit_count": self.editor.edit_count}
        return self._view.get_run() | versions | {"is_served": True}

    async def _redirect_to_page(self, request: web.Request) -> web.Response:
        raise web.HTTPFound(f"{request.path}/")

    async def _get_page(self, request: web.Request) -> web.Response:
        run = await self._worker.call(self._describe_run)
        return web.Response(text="".join(render_page([("run", encode_json(run))])), content_type="text/html")

    async def _get_run(self, request: web.Request) -> web.Response:
        return _create_json_response(await self._worker.call(self._describe_run))

    async def _get_index(self, request: web.Request) -> web.Response:
        index_json = await self._scanner.call(self._scanner.view.get_index_json, request.query.get("job", ""))
        return web.json_response(text=index_json)

    async def _get_summaries(self, request: web.Request) -> web.Response:
        job, rows = request.query.get("job", ""), request.query.get("rows")
        if rows is None:
            view = self._scanner.view
            return web.json_response(text=await self._scanner.call(lambda: encode_json(view.list_summaries(job))))
        if not ROW_ID_LIST.fullmatch(rows):
            return _create_json_response({"error": "`rows` must be row ids, separated by commas."}, 400)
        row_ids = [int(row_id) for row_id in rows.split(",")]
        return _create_json_response(await self._worker.call(self._view.list_summaries, job, row_ids))

    async def _get_overview(self, request: web.Request) -> web.Response:
        return _create_json_response(await self._scanner.call(compute_overview, self._scanner.view))

    async def _find_row(self, request: web.Request) -> web.Response:
        job, item_id = request.query.get("job", ""), request.query.get("id", "")
        return _create_json_response(await self._worker.call(self._view.queries.find_row_id, job, item_id))

    async def _get_item(self, request: web.Request) -> web.Response:
        return _create_json_response(await self._worker.call(self.editor.load_item, _get_row_id(request)))

    async def _edit_item(self, request: web.Request) -> web.Response:
        row_id = _get_row_id(request)
        try:
            edit = EditRequest.model_validate_json(await request.read())
            return _create_json_response(await self._worker.call(self.editor.apply_edit, row_id, edit))
        except ValidationError as error:
            raise InvalidEditError(f"The request is not a valid edit: {format_one_line(error)}") from error
        except web.HTTPRequestEntityTooLarge as error:
            raise InvalidEditError("The text is over the limit of 1 MB for a request.") from error
        except EditConflictError as error:
            item = await self._worker.call(self.editor.load_item, row_id)
            return _create_json_response({"error": str(error), "item": item}, 409)

    async def _get_original(self, request: web.Request) -> web.Response:
        row = await self._worker.call(self._view.get_row, _get_row_id(request))
        if (origin := await self._worker.call(self._view.find_origin, row)) is None:
            raise ItemError("The item has no image file.")
        data, content_type = await asyncio.to_thread(load_original_image, origin, row.source_digest)
        return web.Response(body=data, content_type=content_type, headers={"Cache-Control": "private, max-age=600"})

    async def _get_stored_image(self, request: web.Request) -> web.StreamResponse:
        path = self._view.store.database.get_image_path(request.match_info["digest"])
        if path.is_symlink() or not path.is_file():
            raise ItemError("The run has no such image.")
        return web.FileResponse(path, headers={"Cache-Control": "private, max-age=86400, immutable"})


@web.middleware
async def _translate_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except CyclePromptError as error:
        return _create_json_response({"error": str(error)}, STATUS_BY_ERROR.get(type(error), 500))


def _get_row_id(request: web.Request) -> int:
    return int(request.match_info["row_id"])


def _create_json_response(value: Any, status: int = 200) -> web.Response:
    return web.json_response(text=encode_json(value), status=status)
