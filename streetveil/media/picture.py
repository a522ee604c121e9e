"""What every image format offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping

from streetveil.errors import printable
from streetveil.media.metadata import Metadata
from streetveil.media.page import Page
from streetveil.media.planes import Plane

TRAILER = "data after the image"
_MAX_DROPPED_NAMES, _MAX_NAME_LENGTH = 200, 80

type Painters = Mapping[int, Callable[[Plane], None]]
"""By page number. A page without a painter keeps its compressed pixels, where the format allows."""


class Picture(ABC):
    """An image file in memory. Opening reads headers only, and checks the limits."""

    metadata: Metadata

    @abstractmethod
    def pages(self) -> Iterator[Page]:
        """Decodes every page or frame that `render` writes. Raises on any damage."""

    @abstractmethod
    def render(self, painters: Painters) -> bytes:
        """The file again, in its own format, painted and with allow-listed metadata only."""

    def list_dropped(self) -> list[str]:
        """Returns the names of the metadata and embedded data that `render` removes, without their values."""
        names = {*self.metadata.dropped, *self._list_dropped_parts()}
        listed = sorted({printable(name[:_MAX_NAME_LENGTH]) for name in names})
        return listed[:_MAX_DROPPED_NAMES] + ["further fields"] * (len(listed) > _MAX_DROPPED_NAMES)

    @abstractmethod
    def _list_dropped_parts(self) -> Iterable[str]:
        """Names what `render` removes from the container, apart from `metadata.dropped`."""

    def painted_pages(self, painters: Painters) -> Iterator[Page]:
        for number, page in enumerate(self.pages()):
            if number in painters:
                painters[number](page.plane())
            yield page
