"""The first and last steps of a job whose launcher exits after submitting it. A runner may repeat either step."""

from collections.abc import Callable, Iterable

from streetveil.errors import StreetveilError
from streetveil.protos.records_pb2 import Shard
from streetveil.storage.atomic import remove_tree
from streetveil.storage.buckets import BucketPath
from streetveil.storage.journal import Journal
from streetveil.storage.leases import Lease


def begin_run(journal: Journal, list_shards: Callable[[], Iterable[Shard]]) -> int:
    """Acquires the lease, deletes earlier runs' journals and writes the listing. Returns the shard count.

    A failure leaves the lease to the runner's next attempt; after the last attempt it expires.
    """
    if journal.get("count") is not None:
        return journal.shard_count()
    (lease := _get_lease(journal)).acquire()
    with lease.keep_renewed():
        for directory in list(journal.work.journals.iterdir()):
            if directory.name != journal.run:
                remove_tree(directory)
        journal.open()
        return journal.write_listing(list_shards())


def end_run(journal: Journal, finish: Callable[[], str | None]) -> None:
    """Calls `finish` until it has returned once, then releases the lease. The journal stays for repeated attempts.

    Args:
        journal: The run's journal.
        finish: Writes the results. Returns a message if the job is to end as failed.
    """
    lease = _get_lease(journal)
    if (failure := journal.get("outcome")) is None:
        with lease.keep_renewed():
            journal.put("outcome", failure := (finish() or "").encode())
    lease.release()
    if failure:
        raise StreetveilError(failure.decode())


def _get_lease(journal: Journal) -> Lease:
    return Lease(BucketPath(journal.work.lock), journal.run)
