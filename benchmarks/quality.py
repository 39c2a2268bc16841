"""Blind labelling of captions: `prepare` writes shuffled sheets, and `summarize` reports on their labels.

    python -m benchmarks.quality prepare SHEETS cycle=RUN other=RUN
    python -m benchmarks.quality summarize SHEETS

The run named `cycle` also supplies `once` (its first step) and `once-cut` (that step, cut to the length of the
output). A labeller is given `SHEETS/*.md` alone, and writes `SHEETS/NAME.labels.json` for each.
"""

import argparse
import json
import random
from pathlib import Path
from statistics import fmean, quantiles

import cycleprompt
from cycleprompt.pipelines.caption.segmentation import count_words, find_sentences, split_sentences

RESAMPLE_COUNT = 10_000
INSTRUCTIONS = """\
Look at each image closely, and judge each of its captions on its own. Sentence numbers are not part of a caption.
- true_facts: the number of distinct true facts about the image (objects, attributes, counts, actions, relations,
  text, setting). A repeated fact counts once, and filler does not count.
- false_claims: for each distinct false or unsupported claim, the number of the sentence that first makes it.
- false_sentences: the number of every sentence that holds a false or unsupported claim, repeated or not.
- rating: from 1 to 10, how glad a careful person would be to use the caption unedited.
- sensitive: whether it states anyone's skin colour, ethnicity, religion, health or sexuality.
Write one JSON object, keyed by caption id:
{"ID": {"true_facts": 9, "false_claims": [2, 2, 5], "false_sentences": [2, 5], "rating": 5, "sensitive": false}}
"""


def cut_to_length(caption, word_count):
    """Return the leading sentences whose word count is nearest to `word_count`."""
    prefixes = [caption[: sentence.end] for sentence in find_sentences(caption)]
    return min(prefixes, key=lambda prefix: abs(count_words(prefix) - word_count))


def collect_captions(run_directories):
    """Return, for each image path, each method's `text` and any `score` and `claim_scores`."""
    captions = {}
    for method, directory in run_directories.items():
        for result in cycleprompt.load(directory):
            if result.status != "ok":
                raise SystemExit(f"{directory}: {result.id} failed: {result.error}")
            entries = captions.setdefault(str(result.origin.path), {})
            entries[method] = {"text": result.output, "score": result.score}
            if method == "cycle":
                first = result.steps[0]
                claim_scores = [claim["score"] for claim in first.evidence]
                entries["once"] = {"text": first.output, "score": first.score, "claim_scores": claim_scores}
                entries["once-cut"] = {"text": cut_to_length(first.output, count_words(result.output))}
    return captions


def prepare_sheet(directory, name, run_directories):
    rng, lines = random.Random(name), [INSTRUCTIONS]
    captions = collect_captions(run_directories)
    for image_number, (path, entries) in enumerate(captions.items(), 1):
        texts = list(dict.fromkeys(entry["text"] for entry in entries.values()))
        rng.shuffle(texts)
        ids = {text: f"{image_number}{chr(ord('a') + index)}" for index, text in enumerate(texts)}
        lines.append(f"## {path}")
        for text in texts:
            numbered = (f"[{number}] {sentence}" for number, sentence in enumerate(split_sentences(text), 1))
            lines.append(f"{ids[text]}: {' '.join(numbered)}\n")
        for entry in entries.values():
            entry["id"] = ids[entry["text"]]
    directory.mkdir(parents=True, exist_ok=True)
    (directory / f"{name}.md").write_text("\n".join(lines))
    (directory / f"{name}.key.json").write_text(json.dumps(captions))


def load_labelled_images(directory):
    images = []
    for path in sorted(directory.glob("*.labels.json")):
        labels = json.loads(path.read_text())
        for entries in json.loads(Path(str(path).replace(".labels.", ".key.")).read_text()).values():
            images.append({method: entry | labels[entry["id"]] for method, entry in entries.items()})
    return images


def format_mean(values):
    """Return the mean with its 95% percentile bootstrap interval."""
    rng = random.Random(0)
    cuts = quantiles((fmean(rng.choices(values, k=len(values))) for _ in range(RESAMPLE_COUNT)), n=40)
    return f"{fmean(values):.2f} [{cuts[0]:.2f}, {cuts[-1]:.2f}]"


def compute_auroc(true_scores, false_scores):
    return fmean(0.5 if true == false else float(true > false) for true in true_scores for false in false_scores)


MEASURES = {
    "words": lambda entry: count_words(entry["text"]),
    "true facts": lambda entry: entry["true_facts"],
    "false claims": lambda entry: len(entry["false_claims"]),
    "rating": lambda entry: entry["rating"],
}


def print_method(images, method):
    print(f"\n{method}: {len([image for image in images if image[method]['sensitive']])} state a sensitive trait")
    for name, measure in MEASURES.items():
        differences = [measure(image["cycle"]) - measure(image[method]) for image in images]
        mean = fmean(measure(image[method]) for image in images)
        print(f"  {name}: {mean:.2f}; cycle minus this: {format_mean(differences)}")
    gains = [image["cycle"]["rating"] - image[method]["rating"] for image in images]
    print(f"  cycle is better for {len([g for g in gains if g > 0])}, worse for {len([g for g in gains if g < 0])}")


def print_score_quality(images):
    true_scores, false_scores = [], []
    for image in images:
        for number, score in enumerate(image["once"]["claim_scores"], 1):
            (false_scores if number in image["once"]["false_sentences"] else true_scores).append(score)
    print(f"\nAUROC, {len(true_scores)} true and {len(false_scores)} false sentences:", end=" ")
    print(f"{compute_auroc(true_scores, false_scores):.3f}")
    for method in ("once", "cycle"):
        entries = sorted((image[method] for image in images), key=lambda entry: entry["score"])
        counts = [len(entry["false_claims"]) for entry in entries]
        print(
            f"{method}: the lowest-scored fifth holds {sum(counts[: len(counts) // 5])} of {sum(counts)} false claims"
        )


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.quality", description=__doc__)
    parser.add_argument("command", choices=["prepare", "summarize"])
    parser.add_argument("sheets", type=Path)
    parser.add_argument("runs", nargs="*", metavar="METHOD=RUN")
    parser.add_argument("--name", default="sheet", help="the name of the sheet to prepare")
    options = parser.parse_args()
    if options.command == "prepare":
        prepare_sheet(options.sheets, options.name, dict(run.split("=", 1) for run in options.runs))
        return
    images = load_labelled_images(options.sheets)
    print(f"{len(images)} images")
    for method in images[0]:
        print_method(images, method)
    print_score_quality(images)


if __name__ == "__main__":
    main()
