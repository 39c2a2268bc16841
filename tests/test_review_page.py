"""`cycleprompt review`, in a browser."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

from caption_models import create_advanced_model
from playwright.sync_api import expect

import cycleprompt
from data_sets import caption_images, load_outputs, write_images
from review_support import create_scored_run, get_title, press_keys
from support import COMMAND, parse_json_lines


@contextmanager
def serve_until_killed():
    with subprocess.Popen([*COMMAND, "review", "run"], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def read_sidecars():
    return {path.stem: path.read_text().strip() for path in Path("photos").glob("*.txt")}


def test_keyboard_decisions_survive_kill_and_reach_sidecars_and_export(open_page):
    create_scored_run([10, 20, 30, 90], caption="Square {seed} is red. A cat sits on it.", sidecar=True)
    with serve_until_killed() as url:
        page = open_page(url)
        # No key waits for the server, and the typed text contains the keys for accept, reject and undo.
        press_keys(page, "a", "r", "c", *"A rug is under it.")
        press_keys(page, "Enter")
    press_keys(page, "j")
    expect(page.locator("#message")).to_contain_text("does not respond")

    with serve_until_killed() as url:
        page = open_page(url)
        assert page.inner_text("#progress") == "3 of 4 reviewed"
        for decision in ("Accepted", "Rejected", "Edited in review"):
            assert decision in page.inner_text(".item-title")
            press_keys(page, "j")
    accepted = {"000": "Square 0 is red. A cat sits on it.", "002": "Square 2 is red. A rug is under it."}
    assert read_sidecars() == accepted | {"003": "Square 3 is red. A cat sits on it."}
    cycleprompt.export("run", "photos/metadata.jsonl", accepted=True)
    rows = parse_json_lines(Path("photos/metadata.jsonl").read_text())
    assert {Path(row["file_name"]).stem: row["text"] for row in rows} == accepted


def test_undo_reverts_edits_in_reverse_order_across_items(open_page, start_review):
    create_scored_run([10, 20, 30], sidecar=True)
    original_sidecars = read_sidecars()
    page = open_page(start_review() + "#decision=none")
    press_keys(page, "e", "!", "Enter", "r", "a")
    assert get_title(page) == "photos/002.png" and "000" not in read_sidecars()
    press_keys(page, "u", "u")
    assert get_title(page) == "photos/000.png" and read_sidecars()["000"] == "Square 0 is red.!"
    press_keys(page, "u")
    assert read_sidecars() == original_sidecars and page.inner_text("#progress") == "0 of 3 reviewed"
    press_keys(page, "a", "k", "n")
    assert get_title(page) == "photos/001.png"


def test_digit_chooses_step_and_keeps_prefix(open_page, start_review):
    write_images("photos/a.png")
    model = create_advanced_model("A dog runs. A cat sits.", {"A cat sits.": "A bird sits."})
    cycleprompt.caption("photos", model=model, prefix="tok", out="run")
    ((_, corrected, _),) = original = load_outputs()
    page = open_page(start_review())
    press_keys(page, "0")
    assert load_outputs() == [("a.png", corrected.replace("bird", "cat"), "review")] and corrected.startswith("tok")
    assert "Step 0" in page.inner_text(".step.chosen")
    press_keys(page, "1")
    assert load_outputs() == original


def test_conflicting_edit_shows_both_texts_and_overwrites_nothing(open_page, start_review):
    create_scored_run([10], sidecar=True)
    url = start_review()
    page, other_tab = open_page(url), open_page(url)
    press_keys(page, "e", *" Mine.")
    Path("photos/000.txt").write_text("From disk.")
    press_keys(page, "Enter")
    assert "From disk." in page.inner_text("#edit-error") and read_sidecars() == {"000": "From disk."}
    assert page.input_value("#editor") == "Square 0 is red. Mine."

    expect(other_tab.locator("#output")).to_have_text("From disk.", timeout=20_000)
    press_keys(other_tab, "e", *" Tab.", "Enter")
    press_keys(page, "Enter")
    assert "From disk. Tab." in page.inner_text("#edit-error") and read_sidecars() == {"000": "From disk. Tab."}
    press_keys(page, "Enter")
    assert read_sidecars() == {"000": "Square 0 is red. Mine."}


def test_draft_survives_selecting_another_item_until_cancelled(open_page, start_review):
    create_scored_run([10, 20])
    page = open_page(start_review())
    press_keys(page, "e", *" Draft")
    page.click("#list [aria-posinset='2']", force=True)
    assert get_title(page) == "photos/001.png"
    press_keys(page, "k")
    assert page.input_value("#editor") == "Square 0 is red. Draft"
    press_keys(page, "Escape")
    assert page.inner_text("#output") == "Square 0 is red."


def test_letters_in_filter_change_no_item(open_page, start_review):
    create_scored_run([10])
    page = open_page(start_review())
    page.focus("#order")
    press_keys(page, "a", "r", "/", "a", "r")
    assert cycleprompt.load("run")[0].decision is None


def test_page_shows_results_that_arrive_later(open_page, start_review):
    write_images("photos/a.png", "photos/b.png", "photos/c.png")
    caption_images(limit=1)
    page = open_page(start_review())
    assert "2 unfinished" in page.inner_text("#unfinished")
    caption_images()
    expect(page.locator("#unfinished")).to_be_hidden(timeout=20_000)
    expect(page.locator("#list")).to_contain_text("number 2")
    assert get_title(page) == "photos/a.png"
