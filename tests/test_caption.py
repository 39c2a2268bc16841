from pathlib import Path

from tokenizers import Tokenizer, models, pre_tokenizers

import cycleprompt
from scripted import build_error
from support import create_image, parse_json_lines, run_command

DRAWN = {"image_model": "openai:gpt-image-1"}


def test_refused_drawing_keeps_caption(server):
    server.set_responses(draw=lambda request: build_error(400, "moderation_blocked"))
    result = cycleprompt.caption(create_image(), **DRAWN, **server.options)
    assert (result.stop, result.cycles, result.consistent) == ("unusable", 0, None)
    assert result.output and "refused" in result.note


def test_token_limit_counts_prefix(server):
    tokenizer = Tokenizer(models.WordLevel({"?": 0}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save("tokenizer.json")
    server.set_responses(caption="A red square. It is flat. It is plain.")
    options = {"tokenizer": "tokenizer.json", "token_limit": 13, "instruction": "Be dull.", "method": "once"}
    assert (
        cycleprompt.caption(create_image(), prefix="ohwx,", **options, **server.options).output
        == "ohwx, A red square. It is flat."
    )
    assert "Be dull." in server.requests[0].prompt


def test_unreadable_image_fails_alone(server):
    (
        create_image("photos/a.PNG"),
        create_image("photos/deep/b.jpeg", "blue"),
        create_image("photos/.hidden/c.png"),
        create_image("photos/._a.png"),
    )
    Path("photos/bad.jpg").write_text("no")
    Path("photos/notes.md").write_text("no")
    completed = run_command("caption", "photos", "missing.jpg", "--json", *server.flags)
    assert [(line["id"], line["status"]) for line in parse_json_lines(completed.stdout)] == [
        ("photos/a.PNG", "ok"),
        ("photos/bad.jpg", "failed"),
        ("photos/deep/b.jpeg", "ok"),
        ("missing.jpg", "failed"),
    ]
    assert completed.returncode == 1 and "other files (1)" in completed.stderr


def test_images_in_run_directory_are_not_inputs(server):
    create_image()
    for _ in range(2):
        assert len(cycleprompt.caption(".", out="run", **server.options)) == 1
