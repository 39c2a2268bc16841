"""How often `score` ranks a true caption above a subtly false one: python -m benchmarks.caption_claims PAIRS.jsonl"""

import argparse
import json
from pathlib import Path

import cycleprompt
from cycleprompt import Item
from cycleprompt.readers.base import SequenceReader


def read_pairs(path):
    """Return the rows of a JSON Lines file with `image`, `kind`, `true` and `false`."""
    rows = [json.loads(line) for line in Path(path).read_text().splitlines()]
    return [row | {"image": (Path(path).parent / row["image"]).resolve()} for row in rows]


def score_pairs(pairs, **settings):
    """Return the scores of the true and the false caption of each pair."""
    items = [
        Item(f"{index}-{label}", pair["image"], existing_outputs=(pair[label],))
        for index, pair in enumerate(pairs)
        for label in ("true", "false")
    ]
    scores = {result.id: result.score for result in cycleprompt.score(SequenceReader(items), **settings)}
    return [(scores[f"{index}-true"], scores[f"{index}-false"]) for index in range(len(pairs))]


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.caption_claims", description=__doc__)
    parser.add_argument("pairs", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--out", type=Path, help="a run directory to resume in")
    options = parser.parse_args()
    scores = score_pairs(read_pairs(options.pairs), model=options.model, out=options.out)
    correct_count = len([true for true, false in scores if true > false])
    print(f"The true caption scores higher in {correct_count} of {len(scores)} pairs.")


if __name__ == "__main__":
    main()
