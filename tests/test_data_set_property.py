"""Random changes to a data set, and random kills, checked against a model of the expected export."""

import json
import multiprocessing
import os
import random
import shutil
import signal
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import pytest

import cycleprompt
from cycleprompt.cli.run_directory import get_default_run_directory
from cycleprompt.readers.registry import create_image_reader
from cycleprompt.storage.database import Database
from cycleprompt.storage.edits import ItemState
from cycleprompt.testing import FakeModel
from data_sets import create_image_bytes, format_caption, get_seed, save_review, write_file

SEED_COUNT = int(os.environ.get("PROPERTY_SEEDS", "6"))
RERUN_COUNT = 12


@dataclass(frozen=True)
class ExpectedImage:
    seed: int
    text: str | None = None
    provenance: str = "model"


def caption_and_log(directory, out, version, statements_before_kill=None):
    """Append each call to calls.log. A countdown of SQL statements sends SIGKILL to this process."""

    def respond(request):
        with open("calls.log", "a") as log:
            print(get_seed(request), version, file=log)
        return format_caption(get_seed(request), version)

    if statements_before_kill is not None:
        execute, counter = Database.execute, count()

        def execute_or_kill(*arguments):
            if next(counter) == statements_before_kill:
                os.kill(os.getpid(), signal.SIGKILL)
            return execute(*arguments)

        Database.execute = execute_or_kill
    model = FakeModel(respond, model_id=f"fake-{version}")
    cycleprompt.caption(directory, model=model, method="once", sidecar=True, out=out, concurrency=3)


class Simulation:
    def __init__(self, seed):
        self.rng, self.numbers = random.Random(seed), count()
        self.has_explicit_out = seed % 2 == 0
        self.root, self.version = Path("photos"), 0
        self.images = {}  # by relative path
        self.paid_calls = set()

    def get_run_directory(self):
        if self.has_explicit_out:
            return Path("run")
        return get_default_run_directory("caption", [self.root], create_image_reader(self.root))

    def choose_image(self):
        return self.rng.choice(sorted(self.images))

    def create_name(self):
        name = Path(self.rng.choice(["", "sub", "train/deep"]), f"{next(self.numbers)}.png")
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        return name

    def add_image(self):
        name, image = self.create_name(), ExpectedImage(next(self.numbers))
        write_file(self.root / name, create_image_bytes(image.seed))
        self.images[name] = image

    def copy_image(self):
        old, new = self.choose_image(), self.create_name()
        if self.images[old].text is None:
            shutil.copy(self.root / old, self.root / new)
            self.images[new] = self.images[old]

    def delete_image(self):
        name = self.choose_image()
        if len(self.images) > 4 and self.is_unique(name):
            (self.root / name).unlink()
            del self.images[name]

    def rename_image(self):
        old, new = self.choose_image(), self.create_name()
        (self.root / old).rename(self.root / new)
        sidecar = (self.root / old).with_suffix(".txt")
        if sidecar.exists() and (self.images[old].provenance == "user" or self.rng.random() < 0.5):
            sidecar.rename((self.root / new).with_suffix(".txt"))
        self.images[new] = self.images.pop(old)

    def move_directory(self):
        self.root = self.root.rename(f"photos-{next(self.numbers)}")

    def edit_sidecar(self):
        name, text = self.choose_image(), f"Edit {next(self.numbers)}."
        if self.is_unique(name):
            write_file((self.root / name).with_suffix(".txt"), text)
            self.images[name] = replace(self.images[name], text=text, provenance="user")

    def edit_in_review(self):
        name, text = self.choose_image(), f"Review {next(self.numbers)}."
        if self.is_unique(name):
            save_review(name.name, ItemState(text, "review", "accepted"), self.get_run_directory())
            self.images[name] = replace(self.images[name], text=text, provenance="review")

    def change_setting(self):
        self.version = self.rng.randrange(3)

    def kill_run(self):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__, "cycleprompt.api.caption"])
        arguments = (self.root, self.get_run_directory(), self.version, self.rng.randrange(30 * len(self.images)))
        process = context.Process(target=caption_and_log, args=arguments)
        process.start()
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL)
        assert not self.pop_calls() & self.paid_calls

    def is_unique(self, name):
        """An edit belongs to content, so the expected owner is defined only where no copy exists."""
        return [image.seed for image in self.images.values()].count(self.images[name].seed) == 1

    def pop_calls(self):
        log = Path("calls.log")
        log.touch()
        calls = [tuple(map(int, line.split())) for line in log.read_text().splitlines()]
        log.unlink()
        assert len(calls) == len(set(calls))
        return set(calls)

    def rerun_and_verify(self):
        run = self.get_run_directory()
        caption_and_log(self.root, run, self.version)
        required_calls = {(image.seed, self.version) for image in self.images.values() if image.text is None}
        assert self.pop_calls() <= required_calls - self.paid_calls
        self.paid_calls |= required_calls
        expected = {
            (self.root / name).absolute(): (image.text or format_caption(image.seed, self.version), image.provenance)
            for name, image in self.images.items()
        }
        assert cycleprompt.export(run, "export.jsonl", overwrite=True) == len(expected)
        rows = map(json.loads, Path("export.jsonl").read_text().splitlines())
        assert {Path(row["path"]): (row["output"], row["provenance"]) for row in rows} == expected
        assert all(path.with_suffix(".txt").read_text().strip() == text for path, (text, _) in expected.items())


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_export_equals_data_set_and_unchanged_images_cost_nothing(seed):
    simulation = Simulation(seed)
    changes = [
        simulation.add_image,
        simulation.copy_image,
        simulation.delete_image,
        simulation.rename_image,
        simulation.move_directory,
        simulation.edit_sidecar,
        simulation.change_setting,
        simulation.kill_run,
    ]
    for _ in range(6):
        simulation.add_image()
    for _ in range(RERUN_COUNT):
        simulation.rerun_and_verify()
        if simulation.rng.random() < 0.3:
            simulation.edit_in_review()
        for change in simulation.rng.choices(changes, k=simulation.rng.randint(1, 5)):
            change()
    simulation.rerun_and_verify()
