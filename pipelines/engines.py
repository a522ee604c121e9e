"""Where a job runs, as the user asked. Beam is not loaded to tell."""

import importlib.util
import re
from collections.abc import Sequence
from dataclasses import dataclass

from streetveil.errors import UsageError, make_missing_extra_error

LOCAL_CLUSTER = "local"

# Left to itself, Beam's direct runner downloads a program to run pipelines with.
_LOCAL_RUNNERS = ("", "direct", "switchingdirect", "fnapi")


@dataclass(frozen=True)
class Engine:
    beam_args: Sequence[str] = ()
    cluster: str | None = None
    """`local`, or the address of a Dask scheduler."""

    def __post_init__(self) -> None:
        if self.cluster and self._runner not in ("", "dask"):
            raise UsageError("--cluster takes Dask's runner, so give no other")
        if self._runner == "dask" and not self.cluster:
            raise UsageError("for Dask, give --cluster local or its scheduler's address")
        if self.cluster and not importlib.util.find_spec("distributed"):
            raise make_missing_extra_error("--cluster", "cluster")

    @property
    def is_local(self) -> bool:
        """Whether every worker is a thread of this process."""
        return not self.cluster and self._runner in _LOCAL_RUNNERS

    @property
    def _runner(self) -> str:
        named = re.findall(r"--runner[= ](\S+)", " ".join(self.beam_args))
        return str(named[-1]).rpartition(".")[2].lower().removesuffix("runner") if named else ""


HERE = Engine()
