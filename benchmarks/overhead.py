"""What cycleprompt itself costs: against scripted servers, and where no model is involved."""

import shutil
import sys
from functools import partial
from pathlib import Path
from statistics import median

import cycleprompt
from benchmarks.timing import (
    create_run_name,
    format_flags,
    run_peer,
    start_scripted_server,
    time_command,
    time_function,
    time_process,
)
from ray_cluster import call_in_namespace, start_cluster
from support import write_task_file

HOSTED_ITEMS, RAY_ITEMS, CONCURRENCY, DELAY_SECONDS, REPETITIONS = 200, 1280, 64, 0.05, 3


def benchmark_startup(options):
    print(f"--help: {median(time_command('--help').seconds for _ in range(9)):.3f} s")
    print(f"import: {median(time_process(sys.executable, '-c', 'import cycleprompt').seconds for _ in range(9)):.3f} s")


def benchmark_hosted(options):
    with start_scripted_server(DELAY_SECONDS) as server:
        settings, tasks = {"method": "paper", "concurrency": CONCURRENCY, **server}, write_task_file(HOSTED_ITEMS)
        cycleprompt.code("Warm up.", **settings)
        clients = {
            name: partial(run_peer, options, name, server["base_url"], HOSTED_ITEMS, CONCURRENCY)
            for name in ("aiohttp", "dspy", "textgrad")
        }
        arguments = ["code", "--tasks", tasks, *format_flags(settings)]
        clients["library"] = lambda: time_function(cycleprompt.code, tasks, out=create_run_name(), **settings)
        clients["command, with start-up"] = lambda: time_command(*arguments, "--out", create_run_name()).seconds
        repetitions = [{name: client() for name, client in clients.items()} for _ in range(REPETITIONS)]
    rates = {name: HOSTED_ITEMS / median(seconds[name] for seconds in repetitions) for name in clients}
    for name, rate in rates.items():
        print(f"{name}: {rate:.1f} items/s, {rate / rates['aiohttp']:.0%} of aiohttp")


def measure_engine_rates():
    with start_scripted_server(DELAY_SECONDS) as server, start_cluster() as (address, _):
        settings, tasks = {"method": "paper", "concurrency": CONCURRENCY, **server}, write_task_file(RAY_ITEMS)
        cycleprompt.code("Warm up.", **settings)
        engines = {"local": {}, "ray": {"engine": "ray", "ray_address": address}}

        def measure_rates(engine):
            seconds = time_function(cycleprompt.code, tasks, out=(run := create_run_name()), **settings, **engine)
            working_seconds = sum(result.seconds for result in cycleprompt.load(run)) / CONCURRENCY
            return RAY_ITEMS / working_seconds, RAY_ITEMS / seconds

        return {name: measure_rates(engine) for name, engine in engines.items()}


def benchmark_ray(options):
    for name, (steady_rate, overall_rate) in call_in_namespace(measure_engine_rates).items():
        print(f"{name}: {steady_rate:.1f} items/s once started, {overall_rate:.1f} with start-up")


def benchmark_scale(options):
    largest_count = options.items or 100_000
    with start_scripted_server(0) as server:
        for count in (largest_count // 10, largest_count):
            tasks = write_task_file(count)
            arguments = ["code", "--tasks", tasks, "--method", "once", "--out", count, *format_flags(server)]
            first, resumed = time_command(*arguments), time_command(*arguments)
            print(f"{count:,} items: {first.seconds:.1f} s, {first.peak_megabytes:.0f} MB", end="; ")
            print(f"resumed in {resumed.seconds:.1f} s", flush=True)


def benchmark_grade(options):
    problems, path = options.data / "code/HumanEval.jsonl.gz", options.data / "recorded/gpt4-0314-ten.jsonl"
    samples = shutil.copy(path, "samples.jsonl")  # the harness writes its results beside this file
    # The harness has no sandbox. One around the whole process adds no cost for each sample.
    directory = str(Path.cwd())
    sandbox = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--bind", directory, directory]
    sandbox += ["--unshare-all", "--clearenv", "--setenv", "TMPDIR", directory]
    seconds = time_command("grade", samples, "--problems", problems, "--workers", 2).seconds
    peer_seconds = run_peer(options, "openai_harness", samples, problems, 2, command_prefix=sandbox)
    print(f"ours: {seconds:.1f} s; the harness: {peer_seconds:.1f} s; ratio {peer_seconds / seconds:.1f}")
