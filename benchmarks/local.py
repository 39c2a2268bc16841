"""Local models on a CPU, beside llama.cpp's server making the calls that the run recorded."""

import json
import sqlite3
from collections import defaultdict
from pathlib import Path

from benchmarks.timing import run_peer, time_command
from support import TEXT, get_sample_image_path


def read_recorded_calls(run_directory, image_directory=None):
    """Return each item's calls. A peer generates as many tokens for each as the run did, and reads no more.

    Calls with the image come first, so that the peer's cache keeps it.
    """
    calls_by_item = defaultdict(list)
    rows = sqlite3.connect(Path(run_directory, "run.sqlite")).execute(
        "SELECT item, prompt, images, output_tokens FROM calls WHERE output_tokens ORDER BY images IS NULL, rowid"
    )
    for item, prompt, images, token_count in rows:
        image = images and str(image_directory / item)
        calls_by_item[item].append({"prompt": prompt, "image": image, "tokens": token_count})
    return [calls_by_item[item] for item in sorted(calls_by_item)]


def sample_evenly(items, count):
    return items[:: max(1, len(items) // count)][:count]


def count_output_tokens(items):
    return sum(call["tokens"] for calls in items for call in calls)


def print_run(timing, items):
    print(f"{len(items)} items, {sum(map(len, items))} calls, {count_output_tokens(items):,} generated tokens")
    print(f"ours: {timing.seconds:.0f} s ({timing.cpu_seconds:.0f} CPU s), {timing.peak_megabytes:,.0f} MB")
    print(f"first result after {timing.output_lines[0][0]:.0f} s", flush=True)
    for seconds, line in timing.error_lines[:8]:
        print(f"  {seconds:5.1f} s  {line}")


def compare_with_llama_cpp(options, items, timing, model, projector, measure_work):
    """The peer runs a sample of the items, and its time is scaled to all of them by `measure_work`."""
    sample = sample_evenly(items, options.peer_items)
    scale = measure_work(items) / measure_work(sample)
    Path("calls.json").write_text(json.dumps(sample))
    for slot_count in options.slots:
        seconds, cpu_seconds = run_peer(
            options, "llama_cpp", options.peers / model, projector, "calls.json", slot_count
        )
        print(
            f"llama.cpp, {slot_count} slots: {scale * seconds:.0f} s ({scale * cpu_seconds:.0f} CPU s); "
            f"ratio {scale * seconds / timing.seconds:.2f} ({scale * cpu_seconds / timing.cpu_seconds:.2f} in CPU s)",
            flush=True,
        )


def benchmark_one_image(options):
    names = ("astronaut.png", "coffee.png", "rocket.jpg")
    timings = [time_command("caption", get_sample_image_path(name), "--out", name) for name in names]
    print("the whole command, for each of three images:", ", ".join(f"{timing.seconds:.1f} s" for timing in timings))


def benchmark_captions(options):
    image_directory = options.images or options.data / "coco/images"
    timing = time_command("caption", image_directory, "--limit", options.items or 112, "--out", "captions")
    items = read_recorded_calls("captions", image_directory)
    print_run(timing, items)
    compare_with_llama_cpp(options, items, timing, "vision.gguf", options.peers / "projector.gguf", len)


def benchmark_code(options):
    tasks = ["--tasks", options.data / "code/HumanEval.jsonl.gz", "--limit", options.items or 164]
    timing = time_command("code", *tasks, "--model", f"local:{TEXT}", "--out", "code")
    items = read_recorded_calls("code")
    print_run(timing, items)
    compare_with_llama_cpp(options, items, timing, "text.gguf", None, count_output_tokens)
