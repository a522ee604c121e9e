"""Cloud Storage as paths. A transient error is tried again for two minutes, and any other becomes an OSError."""

import contextlib
import datetime
import errno
import fnmatch
import hashlib
import io
import mimetypes
import os
import stat
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from streetveil.errors import UsageError, make_missing_extra_error

SCHEME = "gs://"

_ERRORS = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT, 412: errno.EEXIST}
_RETRY_S, _DIGEST_KEY = 120, "streetveil-sha256"
_EPOCH = datetime.datetime.fromtimestamp(0, datetime.UTC)
_threads = threading.local()


def place_of(text: str | bytes | os.PathLike[str]) -> Path:
    name = os.fsdecode(text)
    return BucketPath(name) if name.startswith(SCHEME) else Path(name)


class BucketPath(Path):
    """Only these methods know that it is remote: never hand one to `os`, `shutil` or a decoder. It has no folders."""

    def __str__(self) -> str:
        return SCHEME + str(super().__str__()).removeprefix("gs:").lstrip("/")

    def as_posix(self) -> str:
        return str(super().__str__()).replace(os.sep, "/")

    def absolute(self) -> Any:
        return self

    def resolve(self, strict: bool = False) -> Any:
        return self

    def mkdir(self, *_given: Any, **_named: Any) -> None:
        pass

    def is_symlink(self) -> bool:
        return False

    def stat(self, *, follow_symlinks: bool = True) -> Any:
        return status_of(self._loaded())

    def is_file(self, **_named: Any) -> bool:
        try:
            return bool(self._key and self._loaded())
        except FileNotFoundError:
            return False

    def is_dir(self, **_named: Any) -> bool:
        try:
            return next(self.objects(max_results=1), None) is not None or not self._key
        except FileNotFoundError:
            return False

    def exists(self, **_named: Any) -> bool:
        return self.is_file() or self.is_dir()

    def objects(self, **options: Any) -> Iterator[Any]:
        """All that lie below it, in the order of their names, a page at a time."""
        with _translated():
            yield from self._listing(**options)

    def iterdir(self) -> Any:
        with _translated():
            for page in self._listing(delimiter="/").pages:
                names = [*(blob.name for blob in page), *page.prefixes]
                yield from (self / own for name in names if (own := self.name_below(name).strip("/")))

    def glob(self, pattern: str, **_named: Any) -> Any:  # type: ignore[override, unused-ignore]
        for blob in self.objects():
            name = self.name_below(blob.name)
            if fnmatch.fnmatchcase(name, pattern) and name.count("/") == pattern.count("/"):
                yield self / name

    def name_below(self, key: str) -> str:
        return key[len(self._key) :].removeprefix("/")

    def read_bytes(self) -> bytes:
        with _translated():
            return bytes(self._blob().download_as_bytes(retry=_retry(), raw_download=True))

    def open(
        self, mode: str = "r", buffering: int = -1, encoding: Any = None, errors: Any = None, newline: Any = None
    ) -> Any:  # type: ignore[override, unused-ignore]
        """For reading. `storage.atomic` writes."""
        if set(mode) - set("rbt"):
            raise OSError(errno.EROFS, "an object is written whole")
        raw = _Reader(self._loaded())
        if "b" in mode:
            return io.BufferedReader(raw, 2**22) if buffering else raw
        return io.TextIOWrapper(io.BufferedReader(raw, 2**22), encoding, errors, newline)

    def download(self, target: Path) -> None:
        with _translated():
            self._blob().download_to_filename(target, retry=_retry(), raw_download=True)

    def upload(self, content: bytes | Path, if_generation: int | None = None) -> None:
        """The object appears whole or not at all, with its digest."""
        with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as stream, _translated():
            blob = self._new_blob(hashlib.file_digest(stream, "sha256").hexdigest())
            size = stream.seek(0, os.SEEK_END)
            blob.upload_from_file(stream, rewind=True, size=size, if_generation_match=if_generation, retry=_retry())

    def copy_from(self, source: BucketPath, generation: int, digest: str) -> None:
        """On the server, and without the source's own metadata, which may name a person."""
        blob, token, options = self._new_blob(digest), None, {"if_source_generation_match": generation}
        with _translated():
            while token := blob.rewrite(source._blob(), token, retry=_retry(), **options)[0]:
                pass

    def is_bucket_public(self) -> bool:
        """Returns whether the bucket's IAM policy grants a role to everyone; False if the policy can't be read."""
        try:
            with _translated():
                bindings = self._bucket().get_iam_policy(requested_policy_version=3, retry=None).bindings
        except OSError:
            return False
        return any({"allUsers", "allAuthenticatedUsers"} & set(binding["members"]) for binding in bindings)

    def stated_digest(self) -> str | None:
        return (self._loaded().metadata or {}).get(_DIGEST_KEY)

    def unlink(self, missing_ok: bool = False, if_generation: int | None = None) -> None:
        """Raises `FileExistsError` if `if_generation` is given and the object has another generation."""
        # A delete that is tried again finds nothing.
        with contextlib.suppress(FileNotFoundError), _translated():
            self._blob().delete(if_generation_match=if_generation, retry=_retry())

    @property
    def _key(self) -> str:
        return "/".join(self.parts[2:])

    def _bucket(self) -> Any:
        if len(self.parts) < 2:
            raise FileNotFoundError(errno.ENOENT, "no bucket is named")
        return _client().bucket(self.parts[1])

    def _blob(self) -> Any:
        return self._bucket().blob(self._key)

    def _new_blob(self, digest: str) -> Any:
        blob = self._blob()
        blob.metadata = {_DIGEST_KEY: digest}
        blob.content_type = mimetypes.guess_type(self.name)[0] or "application/octet-stream"
        return blob

    def _loaded(self) -> Any:
        with _translated():
            (blob := self._blob()).reload(retry=_retry())
        return blob

    def _listing(self, **options: Any) -> Any:
        return self._bucket().list_blobs(prefix=f"{self._key}/" if self._key else None, retry=_retry(), **options)


def status_of(blob: Any) -> Any:
    """Returns the used subset of `os.stat_result`, and the object's `generation`.

    `st_mtime_ns` is `time_created`, which every overwrite resets and which orders different objects.
    `generation` identifies one version of one object and must only be compared for equality.
    """
    created_ns = (blob.time_created - _EPOCH) // datetime.timedelta(microseconds=1) * 1000
    return SimpleNamespace(st_mode=stat.S_IFREG, st_size=blob.size, st_mtime_ns=created_ns, generation=blob.generation)


class _Reader(io.RawIOBase):
    """Of one generation."""

    def __init__(self, blob: Any) -> None:
        self._blob, self._position = blob, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._blob.size)[whence]
        return int(self._position)

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._take(self._blob.size)

    def _take(self, count: int) -> bytes:
        start, stop = self._position, min(self._position + count, self._blob.size)
        if stop <= start:
            return b""
        part = {} if stop - start == self._blob.size else {"start": start, "end": stop - 1}
        with _translated():
            data = bytes(self._blob.download_as_bytes(retry=_retry(), raw_download=True, **part))
        self._position = stop
        return data


@contextlib.contextmanager
def local_file(path: Path) -> Iterator[Path]:
    """For libraries that must open it themselves."""
    if not isinstance(path, BucketPath):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="streetveil-") as folder:
        path.download(copy := Path(folder, f"copy{path.suffix}"))
        yield copy


def _client() -> Any:
    """One for each thread, since a client's connections are not made to be shared."""
    emulator = os.environ.get("STORAGE_EMULATOR_HOST")
    if getattr(_threads, "made_for", None) != (os.getpid(), emulator):
        try:
            import google.cloud.storage as storage
        except ImportError as error:
            raise make_missing_extra_error("Cloud Storage", "gcp") from error
        try:
            # Objects belong to no project. Without `project=None`, credentials that name none are refused.
            _threads.client = storage.Client.create_anonymous_client() if emulator else storage.Client(project=None)
        except Exception as error:  # Credentials fail in many ways.
            raise UsageError(f"no access to Cloud Storage: {error}") from error
        _threads.made_for = os.getpid(), emulator
    return _threads.client


def _retry() -> Any:
    """Each write here leaves the same result when it is made twice, so all are tried again."""
    from google.cloud.storage.retry import DEFAULT_RETRY

    return DEFAULT_RETRY.with_delay(initial=0.1, maximum=20).with_timeout(_RETRY_S)


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except UsageError, FileNotFoundError, MemoryError:
        raise
    except Exception as error:  # The service, the transport and the credentials share no narrower base.
        code = _ERRORS.get(getattr(error, "code", None) or 0, errno.EIO)
        detail = " ".join(str(error).split())[-200:] if code == errno.EIO else os.strerror(code)
        raise OSError(code, f"Cloud Storage: {detail}") from error
