"""Models in Cloud Storage, which are copied to each machine for the life of its process."""

import atexit
import functools
import os
import shutil
import tempfile
from pathlib import Path

from streetveil.errors import UsageError, cause_of, printable
from streetveil.storage.buckets import BucketPath, place_of

origins: dict[Path, str] = {}
"""Where each copy came from."""


def local_folder(model: str | os.PathLike[str]) -> Path:
    """Also takes a single .onnx file."""
    place = place_of(model)
    return _downloaded(place) if isinstance(place, BucketPath) else place.absolute()


@functools.cache
def _downloaded(place: BucketPath) -> Path:
    folder = Path(tempfile.mkdtemp(prefix="streetveil-model-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    is_file = place.suffix.lower() == ".onnx"
    try:
        for file in [place] if is_file else place.glob("*"):
            file.download(folder / file.name)
    except OSError as error:
        raise UsageError(printable(f"{place}: cannot read it: {cause_of(error)}")) from error
    if not (is_file or (folder / "model.json").exists()):
        raise UsageError(f"{place}: no model.json is there")
    origins[copy := folder / place.name if is_file else folder] = str(place)
    return copy
