"""The review server's HTTP interface."""

import http.client
import io
import json
import socket
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from caption_models import create_advanced_model
from PIL import Image

import cycleprompt
from cycleprompt.review.editing import RunEditor
from cycleprompt.testing import FakeModel
from data_sets import caption_images, create_image_bytes, format_caption, load_outputs, write_images, write_parquet
from support import run_command
from test_upgrade import restore_run


def send_request(url, body=None, **headers):
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc)
    headers = {"Origin": f"http://{parts.netloc}", **headers}
    path = url.removeprefix(f"http://{parts.netloc}")
    connection.request("POST" if body else "GET", path, body, {name: text for name, text in headers.items() if text})
    response = connection.getresponse()
    content = response.read()
    connection.close()
    return response.status, json.loads(content) if "json" in response.headers["Content-Type"] else content


def get_item(url, row_id=1):
    return send_request(f"{url}api/items/{row_id}")[1]


def send_edit(url, action, item=None, headers=None, **fields):
    item = item or get_item(url)
    body = {"action": action, "revision": item["revision"], "expected_output": item["output"], **fields}
    return send_request(f"{url}api/items/{item['row_id']}", json.dumps(body), **headers or {})


@pytest.fixture
def url(start_review):
    write_images("photos/a.png", "photos/b.png")
    caption_images(sidecar=True)
    return start_review()


def test_request_needs_token_loopback_host_and_own_origin(url):
    assert urlsplit(url).hostname == "127.0.0.1" and send_request(url, Origin=None)[0] == 200
    token = urlsplit(url).path.strip("/")
    for path in ("", "api/items/1", "originals/1"):
        assert send_request(url.replace(token, token[:-1]) + path)[0] == 403
        assert send_request(url + path, Host="other.invalid", Origin=None)[0] == 403
    for origin in ("http://other.invalid", "http://127.0.0.1:1", "null", None):
        assert send_edit(url, "reject", headers={"Origin": origin})[0] == 403
    assert get_item(url)["decision"] is None
    assert send_request(url, Host="localhost:9000", Origin="http://localhost:9000")[0] == 200


def test_only_images_of_the_run_are_served(url):
    assert send_request(f"{url}originals/1") == (200, create_image_bytes(0))
    digest = get_item(url)["source"]["$picture"]
    assert send_request(f"{url}pictures/{digest[:2]}/{digest}.jpg")[0] == 200
    write_images("photos/a.png", first_seed=7)
    for path in ("originals/1", "originals/3", "run.sqlite", "pictures/../run.sqlite", f"pictures/00/{'0' * 32}.jpg"):
        assert send_request(url + path)[0] == 404


def test_original_is_read_from_parquet_and_tiff_is_converted(start_review):
    Image.new("RGB", (900, 600), "blue").save("large.tif")
    caption_images([write_parquet("rows.parquet", [3]), "large.tif"])
    url = start_review()
    assert send_request(f"{url}originals/1") == (200, create_image_bytes(3))
    converted = Image.open(io.BytesIO(send_request(f"{url}originals/2")[1]))
    assert (converted.format, converted.size) == ("JPEG", (900, 600))


@pytest.mark.parametrize(
    ("action", "fields", "message"),
    [
        ("edit", {"text": " \n"}, "empty"),
        ("edit", {"text": "\ud800"}, "not a valid edit"),
        ("edit", {"text": "x" * 2**20}, "1 MB"),
        ("choose", {"step": -1}, "step -1"),
        ("delete", {}, "not a valid edit"),
    ],
)
def test_invalid_edit_is_refused_with_its_cause(url, action, fields, message):
    status, body = send_edit(url, action, **fields)
    assert status == 400 and message in body["error"] and get_item(url)["revision"] == 0


def test_rerun_keeps_accepted_output_and_invalidates_stale_page(url):
    stale_item = get_item(url, 2)
    send_edit(url, "accept")
    caption_images(version=1, sidecar=True)
    assert load_outputs() == [("a.png", format_caption(0), "model"), ("b.png", format_caption(1, 1), "model")]
    status, body = send_edit(url, "accept", stale_item)
    assert status == 409 and body["item"]["output"] == format_caption(1, 1)


def test_edit_during_run_wins_over_result_in_flight(start_review):
    write_images("photos/a.png")

    def edit_then_respond(request):
        url = start_review()
        assert send_edit(url, "edit", text="Mine.")[0] == 200
        return "The model's."

    cycleprompt.caption("photos", model=FakeModel(edit_then_respond), method="once", out="run", sidecar=True)
    assert load_outputs() == [("a.png", "Mine.", "review")] and Path("photos/a.txt").read_text() == "Mine.\n"


def test_restart_writes_sidecar_that_a_kill_interrupted(url, start_review, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(RunEditor, "_write_sidecar", lambda self, row_id: None)
        send_edit(url, "edit", text="Mine.")
    assert Path("photos/a.txt").read_text().strip() == format_caption(0)
    start_review()
    assert Path("photos/a.txt").read_text() == "Mine.\n"


def test_unwritable_sidecar_gives_warning_and_edit_is_kept(url):
    Path("photos/a.txt").unlink()
    Path("photos/a.txt").mkdir()
    status, item = send_edit(url, "edit", text="Mine.")
    assert status == 200 and "a.txt" in item["warning"] and get_item(url)["output"] == "Mine."


def test_score_run_edits_users_sidecar_and_undo_restores_it(start_review):
    write_images("photos/a.png")
    Path("photos/a.txt").write_text("A cat sits.\n")
    cycleprompt.score("photos", model=create_advanced_model(), out="run")
    url = start_review()
    _, item = send_edit(url, "accept")
    assert item["score"] == 0.9 and not item["is_replaced"]
    for action, expected_texts in {"edit": ["A square.\n"], "reject": []}.items():
        send_edit(url, action, text="A square.")
        assert [path.read_text() for path in Path("photos").glob("*.txt")] == expected_texts
        send_edit(url, "undo")
        assert Path("photos/a.txt").read_text() == "A cat sits.\n"


def test_format_1_captions_can_be_edited_and_evaluation_cannot(start_review):
    captions, evaluation = restore_run("captions"), restore_run("evaluation")
    send_edit(start_review(captions), "edit", text="Mine.")
    assert "Mine." in [result.output for result in cycleprompt.load(captions)]
    status, body = send_edit(start_review(evaluation), "reject")
    assert status == 400 and "evaluation" in body["error"]


def test_command_names_cause_of_setup_error():
    write_images("photos/a.png")
    caption_images()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = run_command("review", "run", "--port", listener.getsockname()[1])
    assert process.returncode == 2 and "in use" in process.stderr and "--port" in process.stderr
    with pytest.raises(cycleprompt.SetupError, match="not a run directory"):
        cycleprompt.serve_review("photos")
    with pytest.raises(cycleprompt.SetupError, match="65535"):
        cycleprompt.serve_review("run", port=70000)
