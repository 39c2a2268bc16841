"""The scripted server with OpenAI's Files and Batch APIs. The SDK's own types check what it sends."""

import json
import time

from aiohttp import web
from openai.types import Batch, BatchError, FileObject
from openai.types.batch import Errors

from scripted import ReceivedRequest, ScriptedServer, build_error


class BatchServer(ScriptedServer):
    """A batch is processed when it is first retrieved.

    Attributes:
        is_paused: Batches stay in progress.
        max_queued_lines: A batch fails with `token_limit_exceeded` if it brings more lines than this into progress.
        on_create: Is called with the HTTP request once a batch exists.
        should_expire: Is called with each input line.
    """

    def __init__(self):
        self.files, self.batches = {}, {}
        self.is_paused, self.max_queued_lines = False, float("inf")
        self.on_create = lambda request: None
        self.should_expire = lambda line: False
        super().__init__()

    def get_routes(self):
        return [
            *super().get_routes(),
            web.post("/v1/files", self._upload_file),
            web.get("/v1/files/{id}/content", self._download_file),
            web.post("/v1/batches", self._create_batch),
            web.get("/v1/batches", self._list_batches),
            web.get("/v1/batches/{id}", self._retrieve_batch),
        ]

    def _save_file(self, content):
        self.files[file_id := f"file-{len(self.files)}"] = content
        return file_id

    def _read_lines(self, batch):
        return [json.loads(line) for line in self.files[batch.input_file_id].splitlines()]

    async def _upload_file(self, request):
        form = await request.post()
        with form["file"].file as file:
            content = file.read()
        fields = {"bytes": len(content), "created_at": 0, "filename": form["file"].filename, "purpose": form["purpose"]}
        file_object = FileObject(id=self._save_file(content), object="file", status="processed", **fields)
        return web.json_response(file_object.to_dict())

    async def _download_file(self, request):
        content = self.files.get(request.match_info["id"])
        return build_error(404, message="No such File object") if content is None else web.Response(body=content)

    async def _create_batch(self, request):
        fields = {"object": "batch", "status": "in_progress", "created_at": int(time.time()), **await request.json()}
        batch = Batch(id=f"batch-{len(self.batches)}", **fields)
        self.batches[batch.id] = batch
        running = [other for other in self.batches.values() if other.status == "in_progress"]
        if sum(len(self._read_lines(other)) for other in running) > self.max_queued_lines:
            batch.status, batch.errors = (
                "failed",
                Errors(data=[BatchError(code="token_limit_exceeded", message="Full")]),
            )
        self.on_create(request)
        return web.json_response(batch.to_dict())

    async def _list_batches(self, request):
        batches = [batch.to_dict() for batch in reversed(self.batches.values())]
        return web.json_response({"data": batches, "has_more": False})

    async def _retrieve_batch(self, request):
        batch = self.batches[request.match_info["id"]]
        if batch.status == "in_progress" and not self.is_paused:
            await self._process_batch(batch)
        return web.json_response(batch.to_dict())

    async def _process_batch(self, batch):
        outputs, errors = [], []
        for line in self._read_lines(batch):
            assert line["url"] == batch.endpoint
            request = ReceivedRequest(line["custom_id"].rpartition(":")[0], line["body"], {})
            entry = {"custom_id": line["custom_id"], "response": None, "error": None}
            if self.should_expire(line):
                errors.append(entry | {"error": {"code": "batch_expired", "message": "expired"}})
            elif isinstance(response := await self.respond(request), dict):
                outputs.append(entry | {"response": {"status_code": 200, "body": response}})
            else:
                errors.append(entry | {"response": {"status_code": response.status, "body": json.loads(response.body)}})
        batch.output_file_id, batch.error_file_id = (
            self._save_file("\n".join(map(json.dumps, reversed(lines))).encode()) if lines else None
            for lines in (outputs, errors)
        )
        batch.status = "expired" if any(line["error"] for line in errors) else "completed"
