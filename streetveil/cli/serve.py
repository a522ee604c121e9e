"""streetveil serve, and streetveil review"""

import getpass
import secrets
import signal
import sys
from typing import Annotated

import typer

from streetveil.cli.console import Console
from streetveil.cli.options import (
    Classes,
    Grow,
    Lens,
    Model,
    Precision,
    Sensitivity,
    Shape,
    Threshold,
    Workers,
    need_extra,
)
from streetveil.errors import UsageError
from streetveil.kinds import DEFAULT_KINDS

Port = Annotated[int, typer.Option(metavar="N", help="0 takes any free one.")]

_LEAST_TOKEN = 16


def serve(
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but loopback needs a token or --open.")
    ] = "127.0.0.1",
    port: Port = 8000,
    token: Annotated[
        str | None, typer.Option(envvar="STREETVEIL_TOKEN", metavar="SECRET", help="What every client must send.")
    ] = None,
    is_open: Annotated[bool, typer.Option("--open", help="Serve anyone who can reach it, without a token.")] = False,
    no_demo: Annotated[bool, typer.Option("--no-demo", help="Serve the APIs only.")] = False,
    max_image_mb: Annotated[int, typer.Option(metavar="MB")] = 100,
    max_video_mb: Annotated[int, typer.Option(metavar="MB")] = 2000,
    queue: Annotated[int, typer.Option(metavar="N", help="Images that may wait. More get 503.")] = 32,
    video_jobs: Annotated[int, typer.Option(metavar="N", help="Videos that may wait or lie ready.")] = 16,
    keep_minutes: Annotated[float, typer.Option(metavar="M", help="After this a result is deleted.")] = 30,
    classes: Classes = None,
    sensitivity: Sensitivity = "normal",
    threshold: Threshold = None,
    grow: Grow = None,
    style: Annotated[str, typer.Option(metavar="fill|solid|blocks")] = "fill",
    shape: Shape = "rounded",
    lens: Lens = "auto",
    model: Model = None,
    precision: Precision = "auto",
    workers: Workers = None,
) -> None:
    """Serve a demo page, a REST API and Panoramax's blur API. The redaction options are the defaults of all three."""
    need_extra("web", "fastapi", "uvicorn", "prometheus_client", *["gradio"] * (not no_demo))
    from streetveil.jobs.settings import Settings
    from streetveil.storage.temporary import create_private_directory
    from streetveil.web.app import listen, server_of, service_app
    from streetveil.web.guards import is_loopback
    from streetveil.web.service import Limits, Service

    if token is not None and len(token) < _LEAST_TOKEN:
        raise UsageError(f"a token needs at least {_LEAST_TOKEN} characters; `openssl rand -hex 24` makes one")
    if not (is_loopback(host) or token or is_open):
        raise UsageError(f"others can reach {host}: set STREETVEIL_TOKEN, or pass --open to serve anyone")
    settings = Settings(
        classes or DEFAULT_KINDS,
        ",".join(threshold) if threshold else None,
        Settings.grow if grow is None else grow,
        shape.lower(),
        style.lower(),
        lens=lens.lower(),
        model=model,
        precision=precision.lower(),
        workers=workers,
        sensitivity=sensitivity.lower(),
    )
    limits = Limits(max_image_mb, max_video_mb, queue, video_jobs, keep_minutes)
    (listener, address) = listen(host, port)
    _end_in_order()
    with listener, create_private_directory("streetveil-serve-") as directory:
        service = Service(settings, limits, directory)
        server = server_of(service_app(service, token, is_open, not no_demo))
        print(f"Serving at {address}, with model {service.model}. Ctrl+C stops it.", flush=True)
        server.run([listener])


def review(
    work: Annotated[
        str, typer.Argument(metavar="WORK", help="The work folder of `redact`, or the results of `screen`.")
    ],
    port: Port = 0,
    reviewer: Annotated[
        str | None, typer.Option(metavar="NAME", help="Saved with each decision.  [default: your login]")
    ] = None,
    export: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the decisions as COCO labels, and serve nothing.")
    ] = None,
) -> None:
    """Look at the most doubtful files in a browser, and correct, release or remove them."""
    from streetveil.labels.writing import write_labels
    from streetveil.reviewing.labels import labelled_images
    from streetveil.reviewing.opening import open_queue, work_folder_at
    from streetveil.storage.listing import absolute
    from streetveil.storage.places import check_local

    check_local(work, export)
    folder = work_folder_at(absolute(work))
    if export:
        if absolute(export).suffix.lower() != ".json" or absolute(export).exists():
            raise UsageError(f"{export}: name a new .json file for the labels")
        write_labels(absolute(export), images := list(labelled_images(open_queue(folder))), "Corrected in review")
        Console(quiet=False).tell(f"Images: {len(images)}. Next: streetveil train {export} -o RUN")
        return
    need_extra("web", "fastapi", "uvicorn", "prometheus_client")
    from streetveil.web.app import listen, server_of
    from streetveil.web.review import review_app

    token, (listener, address) = secrets.token_urlsafe(24), listen("127.0.0.1", port)
    _end_in_order()
    with listener, folder.claimed():
        queue = open_queue(folder)
        queue.catch_up()
        server = server_of(review_app(queue, token, reviewer or getpass.getuser()))
        print(
            f"{len(queue.items)} files. Open {address}/?token={token} and keep it to yourself: it shows originals.",
            flush=True,
        )
        server.run([listener])


def _end_in_order() -> None:
    """Uvicorn raises the signal again once it has stopped, which would skip deleting the uploads."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(0))
