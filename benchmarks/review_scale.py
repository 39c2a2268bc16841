"""The review page on a large run, in Chromium."""

import random
import shutil
import statistics
import subprocess
import time
from dataclasses import replace
from pathlib import Path

from cycleprompt.items import Item, Origin
from cycleprompt.storage.store import Store
from review_support import create_scored_run, wait_until_idle
from support import COMMAND

CAPTION = " ".join(f"Sentence {number} describes one visible part of the square in ten words." for number in range(8))
FILE_COUNT = 100  # the page reads only the images that it displays, so only the worst items need files
OPEN_COUNT = 3
EDIT_COUNT = 20
TIME_KEY_PRESS = """async (key) => {
    const start = performance.now();
    document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    await app.enqueue(() => {});
    return performance.now() - start;
}"""


def create_large_run(item_count):
    """Caption `FILE_COUNT` images with sidecars, and add copies of one result with higher scores."""
    template = create_scored_run([1] * FILE_COUNT, caption=CAPTION, sidecar=True)[0]
    rng, root = random.Random(0), Path("photos").absolute()
    with Store.open_for_writing(Path("run")) as store, store.database.transaction():
        store.listing.begin("main", root)
        for position in range(FILE_COUNT, item_count):
            item = Item(f"photos/copy-{position}.png", origin=Origin(root / f"copy-{position}.png"))
            result = replace(template, score=(score := rng.uniform(0.1, 1)), consistent=score > 0.5)
            store.items.save_result("main", store.listing.add_item("main", item, position), item.id, "", result)


def create_cpu_clock(page):
    """Return a function that gives the CPU seconds that the page's main thread has used."""
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def get_cpu_seconds():
        metrics = session.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

    return get_cpu_seconds


def time_page_load(page, url):
    """Return the seconds until the page displays the list and the first item."""
    start_time = time.perf_counter()
    page.goto(url, wait_until="commit")
    page.wait_for_function("() => document.querySelector('#item h2') && document.querySelector('#list bdi')?.innerText")
    return time.perf_counter() - start_time


def benchmark_review_scale(options):
    from playwright.sync_api import sync_playwright

    if not Path("run").exists():
        create_large_run(options.items or 100_000)
    with sync_playwright() as playwright:
        browser, start_time = playwright.chromium.launch(executable_path=shutil.which("chromium")), time.perf_counter()
        with subprocess.Popen([*COMMAND, "review", "run"], stdout=subprocess.PIPE, text=True) as server:
            try:
                url = server.stdout.readline().strip()
                print(f"server start: {time.perf_counter() - start_time:.2f} s")
                measure_page(browser, url)
            finally:
                server.terminate()


def measure_page(browser, url):
    for _ in range(OPEN_COUNT):
        for context in browser.contexts:
            context.close()
        page = browser.new_page()
        get_cpu_seconds = create_cpu_clock(page)
        seconds = time_page_load(page, url)
        print(f"open: {seconds:.2f} s ({get_cpu_seconds():.2f} CPU s in the page), {page.inner_text('#count')}")
    milliseconds, cpu_milliseconds = [], []
    for _ in range(EDIT_COUNT):
        page.evaluate(TIME_KEY_PRESS, "e")
        page.keyboard.insert_text(" Edited.")
        start_cpu_seconds = get_cpu_seconds()
        milliseconds.append(page.evaluate(TIME_KEY_PRESS, "Enter"))
        cpu_milliseconds.append(1000 * (get_cpu_seconds() - start_cpu_seconds))
        assert page.inner_text("#message").startswith("Saved")
        page.evaluate(TIME_KEY_PRESS, "j")
    print(
        f"save an edit: median {statistics.median(milliseconds):.0f} ms "
        f"({statistics.median(cpu_milliseconds):.0f} CPU ms in the page), max {max(milliseconds):.0f} ms"
    )
    for name, query in (("first search", "copy-777"), ("later search", "copy-88")):
        start_time = time.perf_counter()
        page.fill("#search", query)
        wait_until_idle(page)
        print(f"{name}: {time.perf_counter() - start_time:.2f} s")
