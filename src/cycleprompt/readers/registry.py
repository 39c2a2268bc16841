"""Choosing a reader for the inputs that the user gave."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path

from PIL import Image

from cycleprompt.errors import SetupError
from cycleprompt.files import FilePath
from cycleprompt.images import EncodedImage
from cycleprompt.items import Item, Origin, create_text_item
from cycleprompt.pixels import IMAGE_EXTENSIONS, normalize_pixels
from cycleprompt.readers.base import IteratorReader, Reader, SequenceReader
from cycleprompt.readers.captions import SIDECAR_EXTENSIONS, Fields
from cycleprompt.readers.discovery import FileSet
from cycleprompt.readers.image_file import ImageFileReader
from cycleprompt.readers.image_set import ImageSetReader
from cycleprompt.readers.image_source import CaptionSources, ImageSourceReader
from cycleprompt.readers.parquet import ParquetReader
from cycleprompt.readers.tasks import CandidateReader, TaskFileReader
from cycleprompt.readers.webdataset import WebDatasetReader

ImageSource = FilePath | bytes | Image.Image | Item
ImageSources = Iterable[ImageSource] | Reader
# A path names a task file, and a mapping's keys are the ids.
TextSources = Iterable[str | Item] | Mapping[str, str] | os.PathLike[str] | Reader

IMAGE_READERS: dict[str, type[ImageSourceReader]] = {
    **dict.fromkeys(sorted(IMAGE_EXTENSIONS), ImageFileReader),
    ".parquet": ParquetReader,
    **dict.fromkeys((".tar", ".tar.gz", ".tgz"), WebDatasetReader),
}


def create_image_reader(
    sources: ImageSource | ImageSources,
    *,
    captions: FilePath | None = None,
    field: str | None = None,
    context_field: str | None = None,
    exclude: str | Iterable[str] = (),
    sidecar_extension: str | None = None,
) -> Reader:
    """Return a reader of `sources`. An iterator is consumed lazily, unless `captions` must be matched to it.

    Args:
        captions: A file with a `file_name` column and a column of captions.
        field: The column that holds existing captions.
        context_field: The column that holds each item's context.
        exclude: Patterns in `.gitignore` syntax.
        sidecar_extension: The extension of existing sidecars, if it is neither `txt` nor `caption`.
    """
    if isinstance(sources, Reader):
        return sources
    if isinstance(sources, str | os.PathLike | bytes | Image.Image | Item):
        sources = [sources]
    preferred = [f".{sidecar_extension.lstrip('.')}"] if sidecar_extension else []
    extensions = list(dict.fromkeys([*preferred, *SIDECAR_EXTENSIONS]))
    caption_sources = CaptionSources(Fields(field, context_field), extensions, has_table=bool(captions))
    containers = [extension for extension in IMAGE_READERS if extension not in IMAGE_EXTENSIONS]
    files = FileSet([exclude] if isinstance(exclude, str) else exclude, containers, extensions)
    parts = _create_parts(sources, files, caption_sources)
    if isinstance(sources, Iterator) and not (captions or field or context_field):
        return IteratorReader(item for part in parts for item in ([part] if isinstance(part, Item) else part))
    return ImageSetReader(list(parts), files, caption_sources, Path(captions).expanduser() if captions else None)


def create_text_reader(
    texts: str | TextSources, *, field: str | None = None, candidates: FilePath | None = None
) -> Reader:
    """Return a reader of one text, several, a mapping from ids to texts, or the task file that a `Path` names."""
    reader = _create_task_reader(texts, field)
    return CandidateReader(reader, Path(candidates).expanduser()) if candidates else reader


def get_reader_class(path: Path) -> type[ImageSourceReader]:
    """A file with an unknown extension is read as an image."""
    double_extension = "".join(path.suffixes[-2:]).lower()
    return IMAGE_READERS.get(double_extension) or IMAGE_READERS.get(path.suffix.lower(), ImageFileReader)


def read_image_bytes(origin: Origin) -> bytes:
    """Return the original bytes of the image at `origin`. Raises `ItemError` if they cannot be read."""
    with closing(get_reader_class(origin.path).create_loader()) as loader:
        return loader.load_image_bytes(origin)


def _create_parts(
    sources: Iterable[ImageSource], files: FileSet, caption_sources: CaptionSources
) -> Iterator[ImageSourceReader | Item]:
    for number, source in enumerate(sources, 1):
        if isinstance(source, Item):
            yield source
        elif isinstance(source, bytes):
            yield Item(f"image-{number}", source)
        elif isinstance(source, Image.Image):
            yield Item(f"image-{number}", _encode_pillow_image(source))
        elif isinstance(source, str | os.PathLike):
            paths = files.add_path(Path(source).expanduser())
            yield from (get_reader_class(path)(path, caption_sources) for path in paths)
        else:
            raise SetupError(f"Image {number} is a {type(source).__name__}. Give a path, bytes or a Pillow image.")


def _encode_pillow_image(image: Image.Image) -> bytes:
    return EncodedImage.from_image(normalize_pixels(image.copy())).data


def _create_task_reader(texts: str | TextSources, field: str | None) -> Reader:
    if isinstance(texts, Reader):
        return texts
    if isinstance(texts, os.PathLike):
        return TaskFileReader(Path(texts).expanduser(), field)
    if isinstance(texts, str):
        texts = [texts]
    pairs = texts.items() if isinstance(texts, Mapping) else enumerate(texts, 1)
    items = (_create_task(str(item_id), text) for item_id, text in pairs)
    if isinstance(texts, Iterator):
        return IteratorReader(items)
    if not (listed := list(items)):
        raise SetupError("There are no tasks. Give at least one text.")
    return SequenceReader(listed)


def _create_task(item_id: str, text: object) -> Item:
    if isinstance(text, Item):
        return text
    if not isinstance(text, str):
        return Item(item_id, error=f"The task is a {type(text).__name__}, not a string.")
    return create_text_item(item_id, text)
