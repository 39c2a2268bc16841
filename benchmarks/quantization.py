"""What int8 costs in quality: claim AUROC and Text QA of the default vision model, paired with float32.

Responses are stored for each image, so an interrupted run resumes with `--keep`.
"""

import asyncio
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

import cycleprompt
from cycleprompt import EncodedImage, ModelRequest
from cycleprompt.evaluation.metrics import compute_vqa_accuracy
from cycleprompt.models.options import ProviderOptions
from cycleprompt.prompts.templates import PromptTemplates
from cycleprompt.providers.local.provider import create_model, tune_process

MODEL, READER = "HuggingFaceTB/SmolVLM-500M-Instruct", "google/flan-t5-base"
DTYPES = ("float32", "int8")
BATCH_SIZE = 10


def read_claim_pairs(data_directory):
    pairs_by_image = defaultdict(list)
    for line in (data_directory / "claims/sugarcrepe.jsonl").read_text().splitlines():
        pair = json.loads(line)
        pairs_by_image[data_directory / "claims" / pair["image"]].append((pair["true"], pair["false"]))
    return pairs_by_image


async def save_responses(model, image_path, pairs, output_path):
    images = (EncodedImage.from_image(Image.open(image_path)),)
    claims = [claim.strip().rstrip(".") for pair in pairs for claim in pair]
    prompts = [f"Is it true that {claim[0].lower()}{claim[1:]}?" for claim in claims]
    caption, *answers = await asyncio.gather(
        model.generate(ModelRequest("caption", "Describe the image in detail.", images, max_tokens=80)),
        *(model.generate(ModelRequest("claim", prompt, images, yes_no=True)) for prompt in prompts),
    )
    output_path.write_text(json.dumps({"caption": caption.text, "scores": [answer.p_yes for answer in answers]}))


async def collect_responses(dtype, pairs_by_image):
    paths = {image: Path(f"{dtype}-{image.stem}.json") for image in pairs_by_image}
    missing = [image for image, path in paths.items() if not path.exists()]
    for start in range(0, len(missing), BATCH_SIZE):
        model = create_model(MODEL, ProviderOptions(device="cpu", dtype=dtype))
        batch = missing[start : start + BATCH_SIZE]
        await asyncio.gather(*(save_responses(model, image, pairs_by_image[image], paths[image]) for image in batch))
    return [json.loads(path.read_text()) for path in paths.values()]


def compute_auroc(scores_by_image):
    """Each image's scores alternate between a true claim and a false one."""
    true_scores, false_scores = np.concatenate(scores_by_image).reshape(-1, 2).T
    return (np.sign(np.subtract.outer(true_scores, false_scores)).mean() + 1) / 2


def read_questions(data_directory):
    """Return each image's questions with their reference answers, by image id."""
    directory = data_directory / "vqav2-val"
    annotations = json.loads((directory / "v2_mscoco_val2014_annotations.json").read_text())["annotations"]
    answers = {entry["question_id"]: [answer["answer"] for answer in entry["answers"]] for entry in annotations}
    questions = defaultdict(list)
    for entry in json.loads((directory / "v2_OpenEnded_mscoco_val2014_questions.json").read_text())["questions"]:
        questions[entry["image_id"]].append((entry["question"], answers[entry["question_id"]]))
    return questions


async def compute_text_qa(captions, questions_by_image):
    """Return the accuracy of each answer that the reader gives from the captions alone, grouped by image."""
    reader, templates = create_model(READER, ProviderOptions()), PromptTemplates()

    async def score_answer(caption, question, references):
        prompt = templates.render("qa_text", {"caption": caption, "question": question}).prompt
        return compute_vqa_accuracy((await reader.generate(ModelRequest("qa", prompt, max_tokens=8))).text, references)

    return await asyncio.gather(
        *(
            asyncio.gather(*(score_answer(caption, *question) for question in questions))
            for caption, questions in zip(captions, questions_by_image, strict=True)
        )
    )


def print_comparison(name, compute_metric, groups_by_dtype):
    """Print both values, and a 95% bootstrap interval over images for their difference."""
    exact, quantized = groups_by_dtype.values()
    differences = [
        compute_metric([quantized[index] for index in sample]) - compute_metric([exact[index] for index in sample])
        for sample in np.random.default_rng(0).integers(len(exact), size=(1000, len(exact)))
    ]
    low, high = np.percentile(differences, [2.5, 97.5])
    values = ", ".join(f"{dtype} {compute_metric(groups):.3f}" for dtype, groups in groups_by_dtype.items())
    print(f"{name} ({sum(map(len, exact))} on {len(exact)} images): {values}; difference {low:+.3f} to {high:+.3f}")


def benchmark_quantization(options):
    tune_process()
    pairs_by_image = dict(list(read_claim_pairs(options.data).items())[: options.items])
    questions = read_questions(options.data)
    questions_by_image = [questions[int(image.stem.rpartition("_")[2])] for image in pairs_by_image]
    scores, accuracies = {}, {}
    for dtype in DTYPES:
        responses = asyncio.run(collect_responses(dtype, pairs_by_image))
        cycleprompt.unload_models()
        scores[dtype] = [response["scores"] for response in responses]
        captions = [response["caption"] for response in responses]
        accuracies[dtype] = asyncio.run(compute_text_qa(captions, questions_by_image))
    print_comparison("claim AUROC", compute_auroc, scores)
    print_comparison("Text QA", lambda groups: np.concatenate(groups).mean(), accuracies)
