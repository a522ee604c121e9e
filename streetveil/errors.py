"""The two ways in which streetveil refuses."""


class StreetveilError(Exception):
    """The base of every error that streetveil raises on purpose."""


class UsageError(StreetveilError, ValueError):
    """The request itself is wrong, and nothing was processed. Exit status 2."""


class MediaError(StreetveilError):
    """One file can't be processed, and the others go on. Exit status 1."""


def make_missing_extra_error(feature: str, extra: str) -> UsageError:
    commands = f'`uv sync --inexact --extra {extra}` or `pip install ".[{extra}]"`'
    return UsageError(f"{feature} needs the extra `{extra}`: in a clone, run {commands}")


def cause_of(error: BaseException) -> str:
    """One printable line that says why a file failed."""
    if isinstance(error, StreetveilError):
        text = str(error)
    elif isinstance(error, OSError) and error.strerror:
        text = error.strerror
    elif isinstance(error, MemoryError):
        text = "out of memory; try fewer --workers"
    else:
        text = f"unexpected {type(error).__name__}: {error}"
    return printable(text.strip())


def printable(text: str) -> str:
    """Escapes control characters and undecodable bytes, which file names may hold."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
