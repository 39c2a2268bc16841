import sqlite3
import threading

import pytest

import cycleprompt
from cycleprompt.settings import DEFAULT_VISION_MODEL
from ray_cluster import call_in_namespace, start_cluster
from scripted import ScriptedServer
from support import get_sample_image_path, wait_until, write_task_file


def summarize_results(results):
    return [result.to_dict() for result in results]


def run_on_two_nodes():
    server, tasks = ScriptedServer(delay=0.03), write_task_file(60)
    options = {"method": "paper", "concurrency": 8, **server.options}
    expected = summarize_results(cycleprompt.code(tasks, **options))
    with start_cluster() as (address, kill_node):
        ray_options = {"engine": "ray", "ray_address": address, **options}
        server.requests.clear()
        with pytest.raises(cycleprompt.RunStoppedError):
            cycleprompt.code(tasks, out="capped", max_calls=100, **ray_options)
        assert len(server.requests) == 100
        assert summarize_results(cycleprompt.code(tasks, out="capped", **options)) == expected
        assert len(server.requests) == 720
        server.requests.clear()
        threading.Thread(target=lambda: (wait_until(lambda: len(server.requests) > 200), kill_node())).start()
        cycleprompt.code(tasks, out="node_lost", **ray_options)
    assert summarize_results(cycleprompt.load("node_lost")) == expected
    sql = "SELECT count(key), count(DISTINCT key), count(error) FROM calls"
    return [*sqlite3.connect("node_lost/run.sqlite").execute(sql).fetchone(), server.max_in_flight]


@pytest.mark.sandbox
def test_two_nodes_match_local_engine_keep_limits_and_survive_node_loss():
    key_count, distinct_key_count, lost_call_count, max_in_flight = call_in_namespace(run_on_two_nodes)
    assert (key_count, distinct_key_count) == (720, 720)
    assert max_in_flight <= 8 and lost_call_count <= 8


def caption_on_local_ray():
    return cycleprompt.caption(get_sample_image_path("chelsea.png"), engine="ray", cycles=1, words=20).output.lower()


@pytest.mark.real
@pytest.mark.sandbox
def test_local_model_captions_through_ray():
    from huggingface_hub import snapshot_download

    patterns = ["*.json", "*.txt", "*.jinja", "model.safetensors"]
    snapshot_download(DEFAULT_VISION_MODEL.removeprefix("local:"), allow_patterns=patterns)
    assert "cat" in call_in_namespace(caption_on_local_ray)
