"""`eval` on each benchmark, its metrics and its statistics."""

import json
from collections import Counter
from pathlib import Path

import pytest

import cycleprompt
from benchmark_files import write_chartqa_directory, write_custom_files, write_humaneval_file, write_vqa_directory
from cycleprompt.errors import SetupError
from cycleprompt.evaluation import metrics, statistics
from cycleprompt.evaluation.benchmarks.registry import BENCHMARKS
from cycleprompt.evaluation.chart_generator import create_chart, generate_charts
from cycleprompt.settings import Settings
from cycleprompt.storage.store import Store
from cycleprompt.testing import FakeModel
from responses import format_verdict, get_default_response
from scripted import build_completion
from support import ROOT, create_image, get_shared_path, parse_json_lines, run_command, write_json_lines

METHODS = ["once", "cycle", "paper", "self-refine", "best-of"]
TRANSLATE_CYCLE = ROOT / "examples/translate.toml"


def index_rows(rows):
    return {row["method"]: row for row in rows}


def load_item_ids(benchmark, path, **settings):
    return [item.id for item in BENCHMARKS[benchmark].load(Path(path), Settings(**settings)).items]


@pytest.mark.parametrize(("match_count", "expected"), [(0, 0), (1, 0.3), (2, 0.6), (3, 0.9), (4, 1), (10, 1)])
def test_vqa_accuracy(match_count, expected):
    assert metrics.compute_vqa_accuracy("Two.", ["2"] * match_count + ["5"] * (10 - match_count)) == expected


@pytest.mark.parametrize(
    ("answer", "expected"), [("The T-shirt!", "t shirt"), ("1,000", "1000"), ("2.5", "2.5"), ("dont", "don't")]
)
def test_vqa_normalization(answer, expected):
    assert metrics.normalize_vqa_answer(answer) == expected


@pytest.mark.parametrize(
    ("answer", "reference", "expected"),
    [
        ("104.9", "100", 1),
        ("105.1", "100", 0),
        ("-96", "-100", 1),
        ("96", "-100", 0),
        ("0.01", "0", 0),
        ("0.0", "0", 1),
        ("62%.", "62", 1),
        ("62%", "0.62", 1),
        ("62", "0.62", 0),
        ("$1,200", "1200", 1),
        ("inf", "5", 0),
        ("Green Line.", "green line", 1),
        ("green", "green line", 0),
    ],
)
def test_relaxed_accuracy(answer, reference, expected):
    assert metrics.compute_relaxed_accuracy(answer, [reference]) == expected


def test_word_f1_uses_the_best_reference():
    assert metrics.compute_word_f1("A red cat.", ["dog", "a cat"]) == 0.8
    assert metrics.compute_word_f1("", [""]) == 0


def test_statistics():
    assert statistics.estimate_pass_at_k(2, 4, 1) == 0.5
    assert statistics.compute_interval([[1.0], [0.0]] * 50) == pytest.approx([0.4, 0.6], abs=0.011)
    assert statistics.compute_interval([[1.0] * 25, [0.0] * 25] * 2) == [0, 1]  # 4 images, not 100 questions
    assert statistics.compute_concordance([[(0.1, 0), (0.9, 1), (0.9, 0)]]) == (0.75, 2)
    assert statistics.compute_accuracy_interval([[1.0], []]) == [0.025, 1.0]


@pytest.mark.sandbox
def test_code_evaluation_sends_no_hidden_test_to_a_model(server):
    def write_code(request):
        if "Twice" in request.prompt:
            return build_completion("", "length")
        return "return x * 2" if "Fix it." in request.prompt else "return x + 2"

    def compare_code(request):
        return format_verdict("x * 2" in request.prompt)

    server.set_responses(
        code_write=write_code, code_compare=compare_code, code_compare_paper=compare_code, code_critique=compare_code
    )
    arguments = ["--data", write_humaneval_file(), "--methods", ",".join(METHODS), "--out", "run", "--json"]
    rows = index_rows(parse_json_lines(run_command("eval", "humaneval", *arguments, *server.flags).stdout))
    assert [rows[method]["accuracy"] for method in METHODS] == [0, 0.5, 0.5, 0.5, 0]
    expected = {"n": 2, "failed": 1, "fixed": 1, "broken": 0, "by_cycle": [0, 0.5], "right_when_consistent": 1}
    assert {name: rows["cycle"][name] for name in expected} == expected
    assert not any(text in request.prompt for request in server.requests for text in ("4321", "hidden", "<<"))
    markdown = Path("run/results.md").read_text()
    with Store.open_for_reading(Path("run")) as store:
        document = store.get_document("evaluation")
    assert all(text in markdown for text in ("0.872", "openai:scripted", *document["notes"]))
    assert [outcome["passed"] for outcome in document["outcomes"]["cycle"].values()] == [True, False]
    assert document["outcomes"]["once"]["a"]["checks"][0]["answer"] == "AssertionError"
    assert cycleprompt.export("run", "samples.jsonl", "humaneval", method="cycle") == 2
    assert cycleprompt.grade("samples.jsonl", "HumanEval.jsonl")["passed"] == 1


def test_image_evaluation_sends_no_question_to_a_cycle_and_resumes():
    model = FakeModel({"qa_image": "yes"}, default=get_default_response)
    reader = FakeModel(lambda request: "Yes." if "better" in request.prompt else "no", model_id="reader")
    options = {"methods": METHODS, "model": model, "reader": reader, "image_model": FakeModel(), "out": "run"}
    rows = index_rows(cycleprompt.evaluate("vqav2", write_vqa_directory(), **options))
    assert [rows[name]["accuracy"] for name in ("no-caption", "once", "paper", "image")] == [0, 0, 0.5, 0.5]
    assert rows["paper"]["by_type"] == {"other": 0, "yes/no": 1}
    assert abs(rows["self-refine"]["calls"] - rows["cycle"]["calls"]) <= 1
    assert {request.prompt_name for request in model.requests if "hidden" in request.prompt.lower()} == {"qa_image"}
    assert not any(request.images for request in reader.requests)
    request_count = len(model.requests) + len(reader.requests)
    assert index_rows(cycleprompt.evaluate("vqav2", "vqa", **options)) == rows
    assert len(model.requests) + len(reader.requests) == request_count


def test_chartqa_uses_relaxed_accuracy():
    model, reader = FakeModel(default=get_default_response), FakeModel("103", model_id="reader")
    rows = cycleprompt.evaluate("chartqa", write_chartqa_directory(), model=model, reader=reader, backward="chart")
    assert {row["method"]: row["accuracy"] for row in rows} == {
        "no-caption": 0.5,
        "once": 0.5,
        "cycle": 0.5,
        "image": 0,
    }


def test_public_data_sets_have_their_published_sizes():
    assert len(load_item_ids("mbpp", get_shared_path("code/sanitized-mbpp.json"))) == 257
    assert len(load_item_ids("chartqa", get_shared_path("chartqa/questions.jsonl"))) == 105


def test_mbpp_selects_the_test_split():
    task = {"text": "Double it.", "code": "def double(x):\n  return 2 * x", "test_list": ["assert double(1) == 2"]}
    path = write_json_lines("mbpp.jsonl", (task | {"task_id": task_id} for task_id in (10, 11, 510, 511)))
    assert load_item_ids("mbpp", path) == ["11", "510"]


def test_custom_command_loads_the_users_cycle_and_metric(server):
    arguments = ["--cycle", "experiment.py:CYCLE", "--metric", "experiment.py:is_identical", "--json"]
    process = run_command("eval", "custom", "--data", write_custom_files(), *arguments, *server.flags)
    rows = index_rows(parse_json_lines(process.stdout))
    assert (rows["once"]["accuracy"], rows["cycle"]["accuracy"], rows["cycle"]["fixed"]) == (0, 0.5, 1)


def test_custom_metric_can_change_without_new_calls():
    Path("pairs.csv").write_text("id;English;French\na;cat;hidden chat\nb;dog;Un chien.\n")
    model = FakeModel({"own_forward": "un chien"}, default=get_default_response)
    options = {"cycle": TRANSLATE_CYCLE, "field": "English", "reference_field": "French", "model": model, "out": "run"}
    assert cycleprompt.evaluate("custom", "pairs.csv", **options)[0]["accuracy"] == 0.5
    request_count = len(model.requests)

    async def score_length(output, reference):
        return 0.25

    assert cycleprompt.evaluate("custom", "pairs.csv", metric=score_length, **options)[0]["accuracy"] == 0.25
    assert len(model.requests) == request_count and not any("hidden" in request.prompt for request in model.requests)


def test_custom_images_are_relative_to_the_data_file():
    create_image("data/images/a.png")
    path = write_json_lines("data/rows.jsonl", [{"image": "images/a.png", "references": ["Blue.", "A red square."]}])
    model = FakeModel("A red square.")
    (row,) = cycleprompt.evaluate("custom", path, cycle="caption", methods=["once"], model=model)
    assert row["accuracy"] == 1 and model.requests[0].images


def test_custom_output_need_not_be_text():
    cycle = cycleprompt.Functions(lambda _, source, hints: [*source], lambda *_: "", lambda *_: True)
    path = write_json_lines("rows.jsonl", [{"source": "ab", "reference": ["a", "b"]}])
    rows = cycleprompt.evaluate("custom", path, cycle=cycle, metric=lambda a, b: a == b, model=FakeModel())
    assert [row["accuracy"] for row in rows] == [1, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cycle": None}, "needs `cycle`"),
        ({"cycle": "experiment.py:ABSENT"}, "does not define ABSENT"),
        ({"cycle": "experiment.py:__name__"}, "`cycle` must be"),
        ({"metric": "absent.py:score"}, "Cannot load `metric`"),
        ({"metric": "exact"}, "exact-match"),
        ({"metric": lambda output, reference: 7}, "returned 7"),
        ({"metric": lambda output, reference: 1 / 0}, "ZeroDivisionError"),
        ({"reference_field": "gold"}, "line 1: no value under gold"),
        ({"da_score": True}, "`da_score` is for vqav2"),
    ],
)
def test_custom_errors_name_the_cause(options, message):
    options = {"cycle": TRANSLATE_CYCLE, "model": FakeModel(default=get_default_response), **options}
    with pytest.raises(SetupError, match=message):
        cycleprompt.evaluate("custom", write_custom_files(), **options)


def test_generated_charts_are_seeded_balanced_and_correct():
    for name in "ab":
        generate_charts(Path(name), 6, seed=3)
    assert Path("a/png/5.png").read_bytes() == Path("b/png/5.png").read_bytes()
    pairs = json.loads(Path("a/qa_pairs.json").read_text())["qa_pairs"]
    answer_counts = Counter(pair["answer"] for pair in pairs)
    assert answer_counts[0] == answer_counts[1]
    comparisons = [pair for pair in pairs if pair["question_id"] == 2]
    for pair in comparisons:
        values = {row["category"]: row["value"] for row in create_chart(pair["image_index"], 3).to_rows()}
        assert pair["answer"] == (values[pair["color1_name"]] < values[pair["color2_name"]])
    assert comparisons and len({create_chart(index, 3).kind for index in range(5)}) == 5
    smaller, larger = (set(load_item_ids("figureqa", "a/qa_pairs.json", limit=limit, seed=1)) for limit in (2, 4))
    assert smaller < larger
