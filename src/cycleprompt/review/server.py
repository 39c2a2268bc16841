"""Starts and stops the review server."""

import asyncio
import os
import secrets
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from aiohttp import web

from cycleprompt.errors import SetupError
from cycleprompt.execution.blocking import run_blocking
from cycleprompt.files import FilePath
from cycleprompt.review.routes import ReviewRoutes, ViewWorker
from cycleprompt.review.view import RunView
from cycleprompt.storage.store import Store

HOST = "127.0.0.1"
MAX_PORT = 65535


def serve_review(run: FilePath, port: int = 0, on_ready: Callable[[str], object] = print) -> None:
    """Serve the review page of a run on the loopback interface, until `KeyboardInterrupt`.

    Args:
        run: The run directory.
        port: The TCP port. With 0, the system chooses a free one.
        on_ready: Called with the page's URL, which contains the session token.
    """

    async def serve_forever() -> None:
        async with open_review_server(Path(run), port) as url:
            on_ready(url)
            await asyncio.Event().wait()

    run_blocking(serve_forever())


@asynccontextmanager
async def open_review_server(directory: Path, port: int = 0) -> AsyncIterator[str]:
    """Yield the page's URL while the server is listening."""
    if not 0 <= port <= MAX_PORT:
        raise SetupError(f"`port` must be from 0 to {MAX_PORT}, not {port}.")
    async with AsyncExitStack() as stack:

        def create_worker(store: Store) -> ViewWorker:
            return ViewWorker(RunView(stack.enter_context(store)), stack.enter_context(ThreadPoolExecutor(1)))

        worker = create_worker(Store.open_for_editing(directory))
        scanner = create_worker(Store.open_for_reading(directory))
        routes = ReviewRoutes(worker, scanner)
        await worker.call(routes.editor.recover_latest_edit)
        for job in worker.view.store.jobs.list_jobs()[:1]:  # fills the cache while the user opens the browser
            scanner.executor.submit(scanner.view.get_index_json, job.name)
        token = secrets.token_urlsafe(24)
        runner = web.AppRunner(routes.create_application(token), access_log=None, shutdown_timeout=0.5)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        try:
            await web.TCPSite(runner, HOST, port).start()
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else error
            raise SetupError(f"Cannot listen on port {port}: {reason}. Give another `port`, or omit it.") from error
        yield f"http://{HOST}:{runner.addresses[0][1]}/{token}/"
