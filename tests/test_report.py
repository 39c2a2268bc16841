"""The static report, in a browser."""

import shutil
import unicodedata
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

import cycleprompt
from cycleprompt.storage.jobs import JobRecord
from cycleprompt.storage.store import Store
from cycleprompt.testing import FakeModel
from responses import format_verdict, get_default_response
from review_support import create_scored_run, get_title, press_keys, wait_until_idle
from support import write_json_lines, write_task_file
from test_upgrade import restore_run

MARKUP = "</script><img src=x><b>bold"
PHONE = {"width": 360, "height": 700}


@pytest.fixture
def open_report(open_page):
    return lambda run="run", **options: open_page(cycleprompt.write_report(run).resolve().as_uri(), **options)


def create_model(**responses):
    return FakeModel(responses, default=get_default_response)


def list_names(page):
    wait_until_idle(page)
    return [Path(name).stem for name in page.locator("#list .name").all_inner_texts()]


def test_markup_stays_text_and_unsupported_claim_is_marked(open_report):
    create_scored_run([5], names=["<b>#name?"], caption=f"🟥🟥 A {MARKUP} square. A cat sits on it.")
    page = open_report()
    assert MARKUP in page.inner_text("#output") and get_title(page) == "photos/<b>#name?.png"
    assert page.locator("b").count() == 0
    assert page.locator("#output mark").all_inner_texts() == ["A cat sits on it."]
    expect(page.get_by_alt_text("Source")).to_have_attribute("src", "../photos/%3Cb%3E%23name%3F.png")
    assert page.get_by_role("button", name="Accept").count() == 0


def test_failed_and_unscored_items_come_first_and_refused_image_has_thumbnail(open_report):
    create_scored_run([90, 10, None, 60, 100, 100])
    cycleprompt.caption("photos/005.png", model=create_model(), method="once", out="run")
    shutil.rmtree("photos")
    page = open_report()
    assert list_names(page) == ["002", "005", "001", "003", "000", "004"]
    expect(page.get_by_alt_text("Source")).to_have_js_property("naturalWidth", 18)
    page.select_option("#order", "best")
    assert list_names(page)[0] == "004"


def test_url_restores_view_after_reload_and_back(open_report):
    create_scored_run([90, 10, 20, 60])
    page = open_report()
    page.fill("#search", "square")
    page.select_option("#status", "inconsistent")
    page.click("#list [aria-posinset='2']", force=True)
    assert get_title(page) == "photos/002.png"
    page.reload()
    assert get_title(page) == "photos/002.png" and list_names(page) == ["001", "002"]
    assert (page.input_value("#search"), page.input_value("#status")) == ("square", "inconsistent")
    page.go_back()
    expect(page.locator("#item h2")).to_have_text("photos/001.png")
    page.go_back()
    expect(page.locator("#count")).to_have_text("4 items")
    assert (page.input_value("#search"), page.input_value("#status")) == ("square", "")


def test_stopped_run_shows_unfinished_count_and_reason(open_report):
    with pytest.raises(cycleprompt.RunStoppedError):
        create_scored_run([90] * 10, max_calls=6, concurrency=1)
    page = open_report()
    assert "7 unfinished of 10" in page.inner_text("#unfinished") and "calls" in page.inner_text("#unfinished")
    page.select_option("#status", "unfinished")
    assert len(list_names(page)) == 7


def test_search_ignores_case_accents_and_normal_form(open_report):
    create_scored_run([90] * 3, names=[unicodedata.normalize("NFD", "José"), "café", "other"])
    page = open_report()
    for query, initial in {"JOSÉ": "J", "jose": "J", "cafe red": "c"}.items():
        page.fill("#search", query)
        assert [name[0] for name in list_names(page)] == [initial]
    page.fill("#search", "absent")
    expect(page.locator("#item")).to_contain_text("No item matches")


def test_keys_move_after_search_and_filter_and_tab_reaches_item(open_report):
    create_scored_run([10, 20, 30, 90])
    page = open_report()
    press_keys(page, "/", *"red", "Enter", "j")
    assert get_title(page) == "photos/001.png" and page.input_value("#search") == "red"
    page.focus("#status")
    page.select_option("#status", "inconsistent")
    press_keys(page, "j", "j", "Tab")
    assert get_title(page) == "photos/002.png"
    expect(page.locator("#item")).to_be_focused()
    assert "next" in page.inner_text("#key-hints")


def test_histogram_and_range_filter_by_score(open_report):
    create_scored_run([12, 13, 62, 97])
    page = open_report()
    page.get_by_title("0.10 to 0.15: 2 items").click()
    assert list_names(page) == ["000", "001"]
    page.fill("#max", "0.7")
    assert list_names(page) == ["000", "001", "002"]


def test_selection_stays_in_view_after_filter_and_at_phone_width(open_report):
    create_scored_run([10] * 40 + [90] * 30)
    page = open_report()
    press_keys(page, "End")
    expect(page.locator("[aria-selected=true]")).to_be_in_viewport()
    assert page.locator("#list .row").count() < 30
    page.select_option("#status", "inconsistent")
    assert get_title(page) == "photos/000.png"
    expect(page.locator("[aria-selected=true]")).to_be_in_viewport()

    phone = open_report(viewport=PHONE)
    phone.click("#list [aria-posinset='3']", force=True)
    expect(phone.locator("#item h2")).to_be_in_viewport()
    assert get_title(phone) == "photos/002.png" and phone.evaluate("document.documentElement.scrollWidth") <= 360
    phone.go_back()
    expect(phone.locator("[aria-selected=true]")).to_be_in_viewport()
    light_background = phone.evaluate("getComputedStyle(document.body).backgroundColor")
    phone.emulate_media(color_scheme="dark")
    assert phone.evaluate("getComputedStyle(document.body).backgroundColor") != light_background


def test_sidecar_edited_after_run_is_shown_and_searchable(open_report):
    create_scored_run([10, 90], sidecar=True)
    Path("photos/001.txt").write_text("My own words.")
    page = open_report()
    page.fill("#search", "own words")
    assert list_names(page) == ["001"] and page.inner_text("#output") == "My own words."
    assert "From your file" in page.inner_text(".item-title")


def test_code_task_without_usable_code_shows_its_attempts(open_report):
    cycleprompt.code(write_task_file(1), model=create_model(code_write="No code today."), out="run")
    assert "No code today." in open_report().locator(".step").first.inner_text()


def test_check_shows_findings_first_with_source_as_written(open_report):
    definition = "def double(x):\n    '''Return twice x.'''\n    return 3*x  # note\n"
    Path("module.py").write_text(f"def keep(x):\n    '''Return x.'''\n    return x\n\n\n{definition}")

    def compare(request):
        return format_verdict("twice" not in request.prompt, promise="Return twice x.", actual="Triples it.")

    cycleprompt.check("module.py", model=create_model(check_compare=compare), out="run")
    page = open_report()
    assert get_title(page) == "module.py:6" and "Triples it." in page.inner_text(".item-body > :first-child")
    assert page.text_content(".numbered") == definition
    assert page.locator(".line").first.get_attribute("data-line") == "6"
    page.fill("#search", "triples")
    expect(page.locator("#count")).to_have_text("1 of 2 items")
    page.click("#overview-tab")
    expect(page.locator(".stop > :first-child")).to_have_count(2)
    assert set(page.locator(".stop > :first-child").all_inner_texts()) == {"finding", "no finding"}


@pytest.mark.sandbox
def test_evaluation_shows_outcomes_notes_and_one_color_per_method(open_report):
    tasks = [
        {
            "task_id": name,
            "prompt": f'def solve(x):\n    """Multiply by {factor}."""\n',
            "entry_point": "solve",
            "test": f"def check(f):\n    assert f(1) == {factor}\n",
        }
        for name, factor in (("double", 2), ("triple", 3))
    ]
    model = create_model(
        code_write=lambda request: "return x * 2" if "Fix it." in request.prompt else "return x",
        code_compare=lambda request: format_verdict("x * 2" in request.prompt, 9 if "x * 2" in request.prompt else 2),
    )
    cycleprompt.evaluate("humaneval", write_json_lines("HumanEval.jsonl", tasks), model=model, out="run")
    page = open_report()
    with Store.open_for_reading(Path("run")) as store:
        notes = store.get_document("evaluation")["notes"]
    assert notes and all(note in page.inner_text("#overview") for note in notes)
    colors = page.locator("[data-series=cycle]").evaluate_all("all => all.map(series => series.style.color)")
    assert len(colors) == 2 and len(set(colors)) == 1
    page.get_by_text("1 fixed").click()
    page.get_by_role("link", name="double").click()
    expect(page.locator(".item-title")).to_contain_text("Pass")
    page.select_option("#outcome", "fail")
    assert list_names(page) == ["triple"] and "AssertionError" in page.inner_text("#item")


def test_chart_step_shows_full_size_source_beside_reconstruction(open_report):
    Image.new("RGB", (1200, 800), "blue").save("chart.png")
    cycleprompt.caption("chart.png", model=create_model(), backward="chart", cycles=1, out="run")
    step = open_report().locator(".step").first
    expect(step.get_by_alt_text("Source")).to_have_js_property("naturalWidth", 1200)
    source, reconstruction = (step.get_by_alt_text(label).bounding_box() for label in ("Source", "Reconstruction"))
    assert source["y"] == reconstruction["y"] and min(source["width"], reconstruction["width"]) > 400


def test_imagine_step_shows_source_and_reconstruction(open_report):
    model = create_model(caption="A blue field.")
    cycleprompt.imagine("A lighthouse at dawn.", model=model, image_model=model, cycles=1, out="run")
    step = open_report().locator(".step").first
    assert "A lighthouse at dawn." in step.inner_text() and "A blue field." in step.inner_text()
    expect(step.get_by_alt_text("Output")).to_be_visible()


def test_unknown_details_and_non_finite_numbers_are_rendered(open_report):
    details = {"ratio": float("nan"), "word_counts": [{"word": "tree", "count": 3}], "$picture": "../secret"}
    with Store.open_for_writing(Path("run")) as store:
        store.jobs.save(JobRecord("main", "custom", {}, {}))
        store.listing.begin("main", None)
        row_id = store.listing.add_item("main", cycleprompt.Item("one", "Text."), 0)
        result = cycleprompt.Result(id="one", output={"answer": [1, 2]}, source="Text.", details=details)
        store.items.save_result("main", row_id, "input", "settings", result)
    page = open_report()
    assert "Word counts" in page.inner_text("#item") and page.locator("#item td").all_inner_texts() == ["tree", "3"]
    assert "Answer" in page.inner_text("#output") and page.locator("#item img").count() == 0


@pytest.mark.parametrize(
    ("name", "item_text", "overview_text"),
    [("captions", "A park.", "3 results"), ("code", "Mend it.", "forward"), ("evaluation", "solve", "the paper's")],
)
def test_format_1_run_is_displayed(open_report, name, item_text, overview_text):
    page = open_report(restore_run(name))
    page.click("#items-tab")
    expect(page.locator("#item")).to_contain_text(item_text)
    page.click("#overview-tab")
    expect(page.locator("#overview")).to_contain_text(overview_text)
