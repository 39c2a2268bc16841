"""The peers, each doing the work that cycleprompt is timed on. Runs in their own environment, and prints seconds."""

import asyncio
import base64
import json
import os
import queue
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CALLS_PER_ITEM = 12
PROMPT = "Item {} call {}. " + "Some words of a prompt. " * 25


def time_in_threads(function, items, thread_count):
    start_time = time.perf_counter()
    with ThreadPoolExecutor(thread_count) as pool:
        list(pool.map(function, items))
    return time.perf_counter() - start_time


def time_aiohttp(url, item_count, concurrency):
    import aiohttp

    async def process_items(session, items):
        for item in items:
            for call in range(CALLS_PER_ITEM):
                body = {"model": "scripted", "messages": [{"role": "user", "content": PROMPT.format(item, call)}]}
                async with session.post(f"{url}/chat/completions", json=body) as response:
                    await response.json()

    async def time_items():
        items, start_time = iter(range(item_count)), time.perf_counter()
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            await asyncio.gather(*(process_items(session, items) for _ in range(concurrency)))
        return time.perf_counter() - start_time

    return asyncio.run(time_items())


def time_client(generate, item_count, concurrency):
    def process_item(item):
        for call in range(CALLS_PER_ITEM):
            generate(PROMPT.format(item, call))

    generate("Warm up.")
    return time_in_threads(process_item, range(item_count), concurrency)


def time_dspy(url, item_count, concurrency):
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # otherwise it downloads prices
    import dspy

    model = dspy.LM("openai/scripted", model_type="chat", api_base=url, api_key="none", cache=False)
    return time_client(model, item_count, concurrency)


def time_textgrad(url, item_count, concurrency):
    os.environ |= {
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "OLLAMA_BASE_URL": url,
        "XDG_CACHE_HOME": f"{os.getcwd()}/{time.time()}",
    }
    from textgrad.engine.openai import ChatOpenAI

    return time_client(ChatOpenAI("scripted", base_url=url), item_count, concurrency)


def time_openai_harness(samples, problems, worker_count):
    from human_eval.evaluation import evaluate_functional_correctness

    start_time = time.perf_counter()
    evaluate_functional_correctness(samples, [1], worker_count, 3.0, problems)
    return time.perf_counter() - start_time


def time_llama_cpp(model, projector, calls_file, slot_count):
    """Return wall and CPU seconds. An item stays in one slot, whose cache keeps its image and its prompts' prefixes."""
    import xllamacpp

    settings = xllamacpp.CommonParams()
    settings.model.path, settings.n_parallel, settings.n_ctx = model, slot_count, 2048 * slot_count
    settings.cpuparams.n_threads = settings.cpuparams_batch.n_threads = len(os.sched_getaffinity(0))
    if projector:
        settings.mmproj.path = projector
    server, free_slots = xllamacpp.Server(settings), queue.SimpleQueue()
    for slot in range(slot_count):
        free_slots.put(slot)

    def process_item(calls):
        slot = free_slots.get()
        for call in calls:
            content = [{"type": "text", "text": call["prompt"]}]
            if call["image"]:
                url = "data:image/jpeg;base64," + base64.b64encode(Path(call["image"]).read_bytes()).decode()
                content.insert(0, {"type": "image_url", "image_url": {"url": url}})
            options = {"max_tokens": call["tokens"], "ignore_eos": True, "temperature": 0, "id_slot": slot}
            response = server.handle_chat_completions({"messages": [{"role": "user", "content": content}], **options})
            assert "usage" in response, response
        free_slots.put(slot)

    start_cpu_time = time.process_time()
    seconds = time_in_threads(process_item, json.loads(Path(calls_file).read_text()), slot_count)
    return seconds, time.process_time() - start_cpu_time


PEERS = {
    "aiohttp": time_aiohttp,
    "dspy": time_dspy,
    "textgrad": time_textgrad,
    "openai_harness": time_openai_harness,
    "llama_cpp": time_llama_cpp,
}

if __name__ == "__main__":
    print("\n" + json.dumps(PEERS[sys.argv[1]](*json.loads(sys.argv[2]))))
