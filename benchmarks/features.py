"""Each feature through the command and through the library, with responses that take no time."""

import json
import random
import shutil
import subprocess
import threading
import time
import urllib.request
from pathlib import Path
from queue import SimpleQueue

from PIL import Image

import cycleprompt
from benchmarks.timing import create_run_name, format_flags, start_scripted_server, time_command, time_function
from support import COMMAND, ROOT, write_task_file

ITEM_COUNT = 100
EXPORT_FILES = {"jsonl": "out.jsonl", "csv": "out.csv", "parquet": "out.parquet", "webdataset": "out.tar"}


def print_timings(name, timing, library_seconds):
    command = f"{timing.seconds:.1f} s ({timing.cpu_seconds:.1f} CPU s)"
    print(f"{name}: command {command}, library {library_seconds:.2f} s", flush=True)


def time_cycle(name, function, inputs, settings, input_flags=()):
    """Print the time of a fresh run through each interface, and return the second run's directory."""
    arguments = [*inputs[:-1], *input_flags, inputs[-1], *format_flags(settings)]
    timing = time_command(function.__name__, *arguments, "--out", create_run_name())
    run = create_run_name()
    print_timings(name, timing, time_function(function, *inputs, out=run, **settings))
    return run


def write_captioned_images(options):
    """Copy the public images, each with a caption sidecar of three sentences."""
    Path("images").mkdir()
    for path in sorted((options.data / "coco/images").iterdir())[: options.items or ITEM_COUNT]:
        copy = Path(shutil.copy(path, "images"))
        copy.with_suffix(".txt").write_text("A red bus is on a street. A man stands beside it. The sky is clear.")
    return Path("images")


def benchmark_cycles(options):
    count = options.items or ITEM_COUNT
    images, tasks, module = write_captioned_images(options), write_task_file(count), Path("module.py")
    module.write_text("".join(f'def f{n}(x):\n    """Add {n}."""\n    return x + {n}\n' for n in range(count)))
    image_model = {"image_model": "openai:scripted-image"}
    cases = {
        "caption": (cycleprompt.caption, [images], {}),
        "score": (cycleprompt.score, [images], {}),
        "caption with svg": (cycleprompt.caption, [images], {"backward": "svg"}),
        "caption with chart": (cycleprompt.caption, [images], {"backward": "chart"}),
        "caption with image": (cycleprompt.caption, [images], image_model),
        "code": (cycleprompt.code, [tasks], {}),
        "check": (cycleprompt.check, [module], {}),
        "imagine": (cycleprompt.imagine, [tasks], image_model),
        "run": (cycleprompt.run, [ROOT / "examples/sql.toml", tasks], {}),
    }
    with start_scripted_server(0) as server:
        for name, (function, inputs, settings) in cases.items():
            time_cycle(name, function, inputs, settings | server, ["--tasks"] if tasks in inputs else [])


def benchmark_formats(options):
    with start_scripted_server(0) as server:
        run = time_cycle("score a directory", cycleprompt.score, [write_captioned_images(options)], server)
        for format_name, filename in EXPORT_FILES.items():
            timing = time_command("export", run, f"command-{filename}")
            print_timings(f"export {format_name}", timing, time_function(cycleprompt.export, run, filename))
        for format_name in ("parquet", "webdataset"):
            time_cycle(f"score {format_name}", cycleprompt.score, [Path(EXPORT_FILES[format_name])], server)


def time_review_requests(url, start_time):
    """Return the seconds until the index of all items has arrived, and those of one further request for an item."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for path in ("", "api/run", "api/index?job=main"):
        opener.open(url + path).read()
    ready_seconds = time.perf_counter() - start_time
    return ready_seconds, time_function(lambda: json.load(opener.open(url + "api/items/1")))


def benchmark_review(options):
    rng, count = random.Random(0), options.items or 2000
    Path("images").mkdir()
    for index in range(count):
        Image.frombytes("RGB", (32, 32), rng.randbytes(32 * 32 * 3)).save(f"images/{index}.jpg")
    with start_scripted_server(0) as server:
        time_command("caption", "images", "--out", "run", *format_flags(server))
    print_timings(
        f"report on {count:,} items", time_command("report", "run"), time_function(cycleprompt.write_report, "run")
    )
    start_time = time.perf_counter()
    with subprocess.Popen([*COMMAND, "review", "run"], stdout=subprocess.PIPE, text=True) as process:
        try:
            timings = {"command": time_review_requests(process.stdout.readline().split()[-1], start_time)}
        finally:
            process.terminate()
    urls, start_time = SimpleQueue(), time.perf_counter()
    threading.Thread(target=cycleprompt.serve_review, args=("run", 0, urls.put), daemon=True).start()
    timings["library"] = time_review_requests(urls.get(timeout=60), start_time)
    for name, (ready_seconds, item_seconds) in timings.items():
        print(f"review, {name}: ready in {ready_seconds:.2f} s, one item in {item_seconds * 1000:.0f} ms")
