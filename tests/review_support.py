"""Fixtures and runs for the tests of the report and the review server."""

import asyncio
import json
import shutil
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest


@pytest.fixture(scope="module")  # Playwright occupies the thread's event loop, which other modules need
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium (apt install chromium)")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def open_page(browser):
    """Return a function that opens a URL. A script error, a blocked resource or a foreign request fails the test."""
    context, problems = browser.new_context(viewport={"width": 1300, "height": 800}), []
    context.set_default_timeout(20_000)

    def check_request(request):
        if not request.url.startswith(("file:", "http://127.0.0.1:")):
            problems.append(request.url)

    def open_url(url, viewport=None):
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("console", lambda message: "Failed to load resource" in message.text or problems.append(message.text))
        page.on("request", check_request)
        if viewport:
            page.set_viewport_size(viewport)
        page.goto(url)
        wait_until_idle(page)
        return page

    yield open_url
    context.close()
    assert not problems


@pytest.fixture
def start_review():
    """Return a function that serves a run in this process and returns the page's URL."""
    with ExitStack() as stack:
        yield lambda run="run": stack.enter_context(serve_in_thread(run))


@contextmanager
def serve_in_thread(run):
    from cycleprompt.review.server import open_review_server

    loop, server = asyncio.new_event_loop(), open_review_server(Path(run).absolute())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield asyncio.run_coroutine_threadsafe(server.__aenter__(), loop).result()
        asyncio.run_coroutine_threadsafe(server.__aexit__(None, None, None), loop).result()
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def wait_until_idle(page):
    page.wait_for_selector("body[aria-busy=false]", state="attached")


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    wait_until_idle(page)


def get_title(page):
    wait_until_idle(page)
    return page.inner_text("#item h2")


def create_scored_run(scores, names=None, caption="Square {seed} is red.", **options):
    """Caption one image per score, whose last claim gets that score (0 to 100). None makes the model refuse."""
    import cycleprompt
    from cycleprompt.testing import FakeModel
    from data_sets import get_seed, write_images
    from responses.caption import get_claims

    def write_caption(request):
        seed = get_seed(request)
        return "I'm sorry, but I can't help with that." if scores[seed] is None else caption.format(seed=seed)

    def check_claims(request):
        claims = get_claims(request)
        claim_scores = [100] * (len(claims) - 1) + [scores[get_seed(request)]]
        unchanged_claim = {"number": len(claims), "text": claims[-1]}
        return json.dumps({"scores": claim_scores, "corrections": [unchanged_claim], "missing": []})

    write_images(*(f"photos/{name}.png" for name in names or (f"{seed:03}" for seed in range(len(scores)))))
    model = FakeModel({"caption": write_caption, "claims_check": check_claims})
    return cycleprompt.caption("photos", **{"model": model, "out": "run", **options})
