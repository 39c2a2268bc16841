"""Small image data sets in each supported format, and runs on them with a fake model."""

import io
import json
import tarfile
from pathlib import Path

import pyarrow
import pyarrow.parquet
from PIL import Image

import cycleprompt
from cycleprompt.storage.store import Store
from cycleprompt.testing import FakeModel
from cycleprompt.writers.sidecar_sync import create_sidecar_sync


def encode_image(image, format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def create_image_bytes(seed, format="PNG"):
    """Return an image that differs from every other seed's, also after JPEG compression."""
    return encode_image(Image.new("RGB", (16 + seed % 64, 16 + seed // 64), (200, 40, 40)), format)


def write_file(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_images(*names, first_seed=0):
    return [write_file(name, create_image_bytes(seed)) for seed, name in enumerate(names, first_seed)]


def write_parquet(name, seeds, row_group_size=None, **columns):
    """A seed of None gives a row without an image."""
    images = [None if seed is None else {"bytes": create_image_bytes(seed), "path": f"{seed}.png"} for seed in seeds]
    pyarrow.parquet.write_table(pyarrow.table({"image": images, **columns}), name, row_group_size=row_group_size)
    return Path(name)


def write_shard(name, members):
    """`members` maps names to bytes, text or JSON values."""
    with tarfile.open(name, "w:gz" if str(name).endswith("gz") else "w") as archive:
        for member_name, value in members.items():
            text = value if isinstance(value, str | bytes) else json.dumps(value)
            data = text.encode() if isinstance(text, str) else text
            member = tarfile.TarInfo(member_name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return Path(name)


def create_shard_members(sample_count):
    members = {}
    for index in range(sample_count):
        members[f"s{index}.png"] = create_image_bytes(index)
        members[f"s{index}.txt"] = f"Caption {index}.\n"
        members[f"s{index}.json"] = {"url": f"u{index}", "alt": f"Alt {index}."}
    return members


def get_seed(request):
    width, height = request.images[0].open().size
    return width - 16 + 64 * (height - 16)


def format_caption(seed, version=0):
    return f"A red square with the number {seed} in style {version}."


def create_model(version=0):
    """Return a model whose caption identifies the image and `version`."""
    return FakeModel(lambda request: format_caption(get_seed(request), version), model_id=f"fake-{version}")


def caption_images(sources="photos", version=0, **options):
    """Caption with one call per image, and return the seeds of the images that cost a call."""
    model = create_model(version)
    cycleprompt.caption(sources, **{"model": model, "method": "once", "out": "run", **options})
    return sorted(map(get_seed, model.requests))


def load_outputs(run="run"):
    return [(result.origin.path.name, result.output, result.provenance) for result in cycleprompt.load(run)]


def save_review(name, state, run="run"):
    """Save a state for the image with this file name, as the review server does. None undoes one."""
    with Store.open_for_editing(Path(run)) as store:
        rows = store.items.iterate_rows("main")
        (row_id,) = [row_id for row_id, result, _ in rows if Path(result.id).name == name]
        sync = create_sidecar_sync(store, "main")
        if sync:
            sync.import_sidecar(row_id)
        if state is None:
            store.edits.undo_edit(row_id)
        else:
            store.edits.save_state(row_id, state)
        if sync:
            sync.write_sidecar(row_id)
