"""Finds every face and licence plate in street imagery and destroys it for good."""

import pkgutil
from typing import TYPE_CHECKING, Any

# Started in a checkout, Python finds this folder first; the mapped packages are beside the installed copy.
__path__ = pkgutil.extend_path(__path__, __name__)

from streetveil.errors import MediaError, StreetveilError, UsageError

if TYPE_CHECKING:
    from streetveil.api import Detection, MaskedDetection, Summary, detect, redact

__all__ = ["Detection", "MaskedDetection", "MediaError", "StreetveilError", "Summary", "UsageError", "detect", "redact"]


def __getattr__(name: str) -> Any:
    """Loads the libraries on first use, so that `streetveil --help` needs none of them."""
    if name not in __all__:
        raise AttributeError(f"module 'streetveil' has no attribute {name!r}")
    from streetveil import api

    return getattr(api, name)
