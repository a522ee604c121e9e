"""Locates the large classifier's pretrained backbone, which is not distributed with streetveil."""

import contextlib
from collections.abc import Callable
from pathlib import Path

from streetveil.errors import StreetveilError, UsageError, cause_of, printable
from streetveil.storage.sources import digest_of_file

REPOSITORY, FILE_NAME = "timm/convnext_tiny.fb_in22k_ft_in1k", "model.safetensors"
REVISION = "bc48a87f119bae1b06418f5340bfa97ef75d4609"
SHA256 = "77b619e187de71bce58721689da0c009e84cc20677293d7d43105307e34d868a"
SIZE_MB = 114


class BackboneUnavailableError(StreetveilError):
    """The backbone is not in the Hugging Face cache, and was not downloaded."""


def find_local_backbone(path: Path) -> Path:
    """Returns the backbone at `path`, which is its file or the directory that contains it. Verifies its SHA-256."""
    file_path = path / FILE_NAME if path.is_dir() else path
    if (digest := digest_of_file(file_path)) != SHA256:
        found = f"its SHA-256 is {digest}" if digest else "no such file"
        raise UsageError(printable(f"{file_path}: {found}; expected {FILE_NAME} of {REPOSITORY}, SHA-256 {SHA256}"))
    return file_path


def fetch_backbone(announce: Callable[[str], object] | None) -> Path:
    """Returns the backbone from the Hugging Face cache, after verifying its SHA-256.

    Args:
        announce: Receives a message before a download starts. If None, nothing is downloaded.
    """
    import huggingface_hub

    cached_path = huggingface_hub.try_to_load_from_cache(REPOSITORY, FILE_NAME, revision=REVISION)
    if isinstance(cached_path, str):
        with contextlib.suppress(UsageError):
            return find_local_backbone(Path(cached_path))
    if not announce or huggingface_hub.is_offline_mode():
        raise BackboneUnavailableError("it is not in the Hugging Face cache, and downloads are disabled")
    announce(f"Downloading the classifier's backbone, once: {REPOSITORY} ({SIZE_MB} MB, Apache-2.0) from Hugging Face.")
    try:
        # This request fails at once without a network, where a download retries for over 20 s.
        # The repository is public, so the user's token is not sent.
        url = huggingface_hub.hf_hub_url(REPOSITORY, FILE_NAME, revision=REVISION)
        huggingface_hub.get_hf_file_metadata(url, token=False, timeout=huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT)
        path = huggingface_hub.hf_hub_download(
            REPOSITORY, FILE_NAME, revision=REVISION, token=False, force_download=isinstance(cached_path, str)
        )
        return find_local_backbone(Path(path))
    except Exception as error:  # The HTTP client's errors share no base class with huggingface_hub's.
        raise BackboneUnavailableError(f"the download failed: {cause_of(error.__cause__ or error)}") from error
