"""Loads Beam, and gives a pipeline its runner: threads of this process, a Dask cluster, or whichever the user names."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence

from streetveil.errors import UsageError, cause_of
from streetveil.pipelines.engines import LOCAL_CLUSTER, Engine

__all__ = ["beam", "new_pipeline", "run"]


@contextlib.contextmanager
def _muted(phrase: str, logger: str = "") -> Iterator[None]:
    def lacks_phrase(record: logging.LogRecord) -> bool:
        return phrase not in str(record.msg)

    # Without a handler, Beam's use of the root logger would configure logging for the whole program.
    placeholder = logging.NullHandler()
    logging.getLogger().addHandler(placeholder)
    logging.getLogger(logger).addFilter(lacks_phrase)
    try:
        yield
    finally:
        logging.getLogger(logger).removeFilter(lacks_phrase)
        logging.getLogger().removeHandler(placeholder)


with _muted("bigquery"):
    import apache_beam as beam
    from apache_beam.metrics.metric import MetricsFilter
    from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions
    from apache_beam.runners.portability.fn_api_runner import fn_runner

    from streetveil.transforms.counting import NAMESPACE

# Dask shuffles in tasks whose number grows faster than the partitions'.
_PARTITIONS_A_THREAD, _CONNECTING_S = 16, 30
# By default its workers hand every large array's memory back, and pay for it again at the next.
_LOCAL_DASK = {
    "distributed.nanny.pre-spawn-environ": {"OPENBLAS_NUM_THREADS": 1},
    "distributed.worker.profile.enabled": False,
}


def new_pipeline(engine: Engine, workers: int, more_args: Sequence[str] = ()) -> beam.Pipeline:
    """By default, a thread for each worker inside this process: no socket, subprocess or download."""
    try:
        options = PipelineOptions([f"--direct_num_workers={workers}", *more_args, *engine.beam_args])
        if engine.cluster:
            from apache_beam.runners.dask.dask_runner import DaskRunner

            return beam.Pipeline(DaskRunner(), options)
        if not engine.is_local:
            return beam.Pipeline(options=options)
        if options.view_as(DirectOptions).direct_running_mode != "in_memory":
            raise UsageError(
                "that direct_running_mode listens on every network interface; use --workers or --cluster local"
            )
        return beam.Pipeline(fn_runner.FnApiRunner(), options)
    except (ValueError, SystemExit) as error:
        raise UsageError(f"Beam's options: {error}") from error


def run(engine: Engine, workers: int, shard_count: int, add_graph: Callable[[beam.Pipeline], None]) -> dict[str, int]:
    """Blocks until the pipeline ends, and returns its counters."""
    with (
        _dask_args(engine.cluster, workers, shard_count) if engine.cluster else contextlib.nullcontext(()) as more_args
    ):
        add_graph(pipeline := new_pipeline(engine, workers, more_args))
        # In-memory workers do run side by side, whatever this warning says: their libraries release the GIL.
        with _muted("direct_num_workers is not equal to 1", fn_runner.__name__):
            try:
                result = pipeline.run()
            except KeyboardInterrupt:
                # Or each of its threads would say how it was stopped.
                logging.getLogger("apache_beam").setLevel(logging.CRITICAL)
                raise
            with getattr(result, "client", contextlib.nullcontext()):
                result.wait_until_finish()
    counters: dict[str, int] = {}
    with contextlib.suppress(NotImplementedError):
        for counter in result.metrics().query(MetricsFilter().with_namespace(NAMESPACE))["counters"]:
            counters[counter.key.metric.name] = counters.get(counter.key.metric.name, 0) + counter.result
    return counters


@contextlib.contextmanager
def _dask_args(cluster: str, workers: int, shard_count: int) -> Iterator[Sequence[str]]:
    import dask.distributed

    with contextlib.ExitStack() as stack:
        if cluster == LOCAL_CLUSTER:
            stack.enter_context(dask.config.set(_LOCAL_DASK))
            sizes = {"n_workers": workers, "threads_per_worker": 1, "memory_limit": 0, "silence_logs": logging.CRITICAL}
            on_loopback = {
                "host": "127.0.0.1",
                "dashboard_address": None,
                "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
            }
            cluster = stack.enter_context(dask.distributed.LocalCluster(**sizes, **on_loopback)).scheduler_address
        else:
            try:
                with dask.distributed.Client(cluster, timeout=_CONNECTING_S, set_as_default=False) as client:
                    client.wait_for_workers(1, _CONNECTING_S)
                    workers = sum(client.nthreads().values())
            except (OSError, ValueError) as error:
                raise UsageError(
                    f"{cluster}: no Dask scheduler with a worker answers there: {cause_of(error)}"
                ) from error
        yield [
            f"--dask_client_address={cluster}",
            f"--dask_npartitions={min(shard_count + 1, _PARTITIONS_A_THREAD * workers)}",
        ]
