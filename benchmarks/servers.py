"""Quality through a real llama-server, which scripts/setup-servers installs. With --keep, the claims resume."""

import json
from collections import Counter
from pathlib import Path
from statistics import correlation

import cycleprompt
from benchmarks.caption_claims import read_pairs, score_pairs
from benchmarks.quality import compute_auroc
from real_servers import start_llama_server
from support import parse_json_lines


def score_by_image(name, groups, **settings):
    scores = []
    for image, pairs in groups.items():
        path = Path(f"{name}-{image.stem}.json")
        if not path.exists():
            path.write_text(json.dumps(score_pairs(pairs, **settings)))
        scores += json.loads(path.read_text())
    return scores


def benchmark_server_claims(options):
    """The default model on the same claims and tiles, in this process and through the server. Needs setup-peers.

    --items takes the images that have the most claims.
    """
    pairs = read_pairs(options.data / "claims/sugarcrepe.jsonl")
    images = [image for image, _ in Counter(pair["image"] for pair in pairs).most_common(options.items)]
    groups = {image: [pair for pair in pairs if pair["image"] == image] for image in images}
    files = ("--model", options.peers / "vision.gguf", "--mmproj", options.peers / "projector.gguf")
    with start_llama_server(*files) as keywords:
        scores = {"llama-server": score_by_image("server", groups, **keywords)}
    scores["in process"] = score_by_image("local", groups)
    for name, values in scores.items():
        ranked_count = sum(1 for true, false in values if true > false)
        auroc = compute_auroc(*zip(*values, strict=True))
        print(f"{name}: AUROC {auroc:.3f}; {ranked_count} of {len(values)} pairs ranked correctly")
    flat_scores = [[score for pair in values for score in pair] for values in scores.values()]
    print(f"{len(groups)} images; correlation of the scores {correlation(*flat_scores):.3f}")


def benchmark_server_schemas(options):
    """How many of a 135M model's verdicts on documented functions can be read."""
    rows = parse_json_lines((options.data / "code/humanevalfix.jsonl").read_text())[: options.items or 20]
    Path("functions").mkdir(exist_ok=True)
    for index, row in enumerate(rows):
        Path(f"functions/function_{index}.py").write_text(row["fixed"])
    with start_llama_server("--model", "text.gguf") as keywords:
        results = cycleprompt.check("functions", out="run", redo=True, **keywords)
    unreadable = [result for result in results if result.status != "ok" or result.consistent is None]
    print(f"{len(unreadable)} of {len(results)} functions have no readable verdict")
    for result in unreadable:
        print(result.id, result.error or result.note)
