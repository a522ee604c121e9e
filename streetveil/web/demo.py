"""The demo page, in Gradio."""

import os
import re
import secrets
import shutil
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gradio as gr
from fastapi import FastAPI
from PIL import Image

from streetveil.errors import MediaError, StreetveilError, cause_of
from streetveil.jobs.settings import Settings
from streetveil.kinds import KINDS
from streetveil.labels.pictures import read_rgb
from streetveil.media.formats import media_type_of
from streetveil.models.folder import SENSITIVITIES
from streetveil.redaction.policy import MOST_BLOCKS, SHAPES, STYLES
from streetveil.web.admission import BUSY
from streetveil.web.demo_fence import Fence
from streetveil.web.service import Service, download_name
from streetveil.web.videos import BusyError

EVERY_FRAME, SKIP_UNCHANGED = "Every frame", "Skip unchanged frames"

_PREVIEW_PX, _POLL_S = 2048, 0.2
_SENSITIVITY_NOTE = "high misses fewer faces and plates, and covers more that is neither."
_STYLE_NOTE = "fill and solid keep nothing. blocks keeps enough to re-identify a face."
_EXPIRED = "the files were deleted after {:g} min; choose the file again"

# Both run in the browser, which alone knows what the page shows when a response arrives.
_ADD_INPUT_KEY_JS = "(_, file, ...options) => [JSON.stringify([file?.path, ...options]), file, ...options]"
_CLEAR_STALE_RESULT_JS = """(key, file, ...options) => {
  const update = (properties) => ({ __type__: "update", ...properties });
  const previews = (properties) => Array.from({ length: PREVIEW_COUNT }, () => update(properties));
  if (!key || key === JSON.stringify([file?.path, ...options])) return [...previews(), update(), update()];
  const note = file && JSON.parse(key)[0] === file.path ? "The options have changed. Press Redact." : "";
  return [...previews({ value: null }), update({ value: null, interactive: false }), update({ value: note })];
}"""


@dataclass
class TabFiles:
    """The directories of one visitor's Image or Video tab."""

    upload_directory: Path | None = None
    run_directory: Path | None = None


class Demo:
    def __init__(self, service: Service) -> None:
        self._service, self.folder = service, service.folder / "demo"
        self._files_by_tab: dict[tuple[str | None, bool], TabFiles] = {}
        self._lock = threading.RLock()

    def redact_upload(
        self, upload: str | None, choices: list[Any], request: gr.Request, is_video: bool, progress: gr.Progress
    ) -> tuple[Any, ...] | None:
        """Returns the previews, download button and note, or None if the run was cancelled meanwhile."""
        if not upload:
            raise MediaError("choose a file first")
        settings, source = self._build_settings(choices), Path(upload)
        with self._lock:
            if not source.exists():
                raise MediaError(_EXPIRED.format(self._service.limits.keep_minutes))
            self.cancel_run(request, is_video)
            files = self._get_files(request, is_video)
            # A run that waited in the queue must not displace a later upload.
            files.upload_directory = files.upload_directory or source.parent
            os.utime(source.parent)
            # Its name is the only key to what it holds.
            files.run_directory = directory = self.folder / secrets.token_hex(24)
            (directory / "result").mkdir(parents=True)
        try:
            if is_video:
                outputs = self._redact_video(source, settings, directory, progress)
            else:
                outputs = self._service.workers.submit(self._redact_image, source, settings, directory).result()
            for used_directory in (directory, source.parent):
                os.utime(used_directory)
        except Exception:
            if files.run_directory == directory:
                raise
        if files.run_directory == directory:
            return outputs
        shutil.rmtree(directory, ignore_errors=True)
        return None

    def _redact_image(self, source: Path, settings: Settings, directory: Path) -> tuple[Any, ...]:
        if source.stat().st_size > self._service.images.most_bytes:
            raise MediaError(self._service.images.too_large())
        output, plan = self._service.redact(source.read_bytes(), settings)
        (result := _get_result_path(directory, source, media_type_of(output)[1])).write_bytes(output)
        preview_paths = str(directory / "before.jpg"), str(directory / "after.jpg")
        for path, preview_path in zip((source, result), preview_paths, strict=True):
            preview = Image.fromarray(read_rgb(path))
            preview.thumbnail((_PREVIEW_PX, _PREVIEW_PX))
            preview.save(preview_path, quality=90)
        return preview_paths, _offer(result), f"Regions destroyed: {len(plan.regions)}."

    def _redact_video(
        self, source: Path, settings: Settings, directory: Path, progress: gr.Progress
    ) -> tuple[Any, ...]:
        with source.open("rb") as stream:
            job = self._service.videos.submit(stream, source.name, settings)
        try:
            # `cancel_run` deletes the directory.
            while job.ended is None and directory.exists() and self._service.videos.get(job.id):
                progress(job.progress, desc=job.status.capitalize())
                time.sleep(_POLL_S)
            if job.ended is None or job.error:
                raise MediaError(job.error or "it was stopped")
            result = job.result.rename(_get_result_path(directory, source, job.result.suffix))
        finally:
            self._service.videos.delete(job.id)
        note = f"Tracks destroyed: {sum(job.summary['tracks'].values())}, in {job.summary['frames']} frames."
        return str(source), str(result), _offer(result), note

    def _build_settings(self, choices: list[Any]) -> Settings:
        classes, sensitivity, shape, style, intensity, *pace = choices
        return self._service.settings_with(
            classes=classes,
            sensitivity=sensitivity,
            shape=shape,
            style=style,
            blocks=MOST_BLOCKS + 1 - int(intensity),
            every=3 if SKIP_UNCHANGED in pace else 1,
        )

    def record_upload(self, upload: str | None, request: gr.Request, is_video: bool) -> None:
        """Deletes the tab's previous upload and its result, unless `upload` has the same content."""
        with self._lock:
            files = self._get_files(request, is_video)
            previous, files.upload_directory = files.upload_directory, Path(upload).parent if upload else None
            if previous != files.upload_directory:
                self.cancel_run(request, is_video)
            if files.upload_directory and files.upload_directory.exists():
                os.utime(files.upload_directory)
            # Gradio keeps equal uploads in one directory, which another visitor may still need.
            is_in_use = any(other.upload_directory == previous for other in self._files_by_tab.values())
            if previous and previous.parent == self.folder and not is_in_use:
                shutil.rmtree(previous, ignore_errors=True)

    def cancel_run(self, request: gr.Request, is_video: bool) -> None:
        """Stops the tab's current run, or deletes its result."""
        with self._lock:
            files = self._get_files(request, is_video)
            directory, files.run_directory = files.run_directory, None
        if directory:
            shutil.rmtree(directory, ignore_errors=True)

    def has_result(self, request: gr.Request, is_video: bool) -> bool:
        directory = self._get_files(request, is_video).run_directory
        return bool(directory and directory.exists())

    def expire(self) -> None:
        with self._lock:
            if not self._service.videos.unfinished():
                for path in self.folder.iterdir():
                    if time.time() - path.stat().st_mtime > 60 * self._service.limits.keep_minutes:
                        (shutil.rmtree if path.is_dir() else os.unlink)(path)
            self._files_by_tab = {
                key: files
                for key, files in self._files_by_tab.items()
                if any(path and path.exists() for path in (files.upload_directory, files.run_directory))
            }

    def _get_files(self, request: gr.Request, is_video: bool) -> TabFiles:
        with self._lock:
            return self._files_by_tab.setdefault((request.session_hash, is_video), TabFiles())


def _get_result_path(run_directory: Path, source: Path, suffix: str) -> Path:
    return run_directory / "result" / download_name(source.name, f"-redacted{suffix}")


def _player(label: str) -> Any:
    player: Any = gr.Video(label=label, interactive=False, buttons=[], height=280)
    # Gradio's own would convert what a browser may not play, into a copy that clearing the page would miss.
    player.postprocess = lambda path: path and gr.FileData(path=path)
    return player


def _offer(result: Path) -> Any:
    return gr.DownloadButton(value=str(result), interactive=True)


def _escape_markdown(text: str) -> str:
    """Character references are literal text in both Markdown and HTML."""
    return re.sub(r"[^\w ]|_", lambda match: f"&#{ord(match[0])};", text)


def _controls(settings: Settings) -> list[Any]:
    classes = gr.CheckboxGroup(list(KINDS), value=list(settings.policy.thresholds), label="Classes")
    sensitivity = gr.Radio(list(SENSITIVITIES), value=settings.sensitivity, label="Sensitivity", info=_SENSITIVITY_NOTE)
    shape = gr.Radio(list(SHAPES), value=settings.shape, label="Shape")
    style = gr.Radio(list(STYLES), value=settings.style, label="Style", info=_STYLE_NOTE)
    intensity = gr.Slider(1, MOST_BLOCKS, MOST_BLOCKS + 1 - settings.blocks, step=1, label="Intensity of blocks")
    return [classes, sensitivity, shape, style, intensity]


def _add_tab(demo: Demo, service: Service, is_video: bool) -> None:
    noun, limit_mb = ("Video", service.limits.video_mb) if is_video else ("Image", service.limits.image_mb)
    with gr.Tab(noun), gr.Row():
        with gr.Column(scale=2):
            upload = gr.File(label=f"{noun}, up to {limit_mb:,} MB", height=140, elem_id=f"{noun.lower()}-upload")
            controls = _controls(service.settings)
            controls += (
                [gr.Radio([EVERY_FRAME, SKIP_UNCHANGED], value=EVERY_FRAME, label="Detect on")] if is_video else []
            )
            with gr.Row():
                clear, submit = gr.Button("Clear"), gr.Button("Redact", variant="primary")
        with gr.Column(scale=3):
            if is_video:
                shown = [_player("Before"), _player("After")]
            else:
                shown = [
                    gr.ImageSlider(
                        label="Before and after", interactive=False, buttons=["fullscreen"], elem_id="compared"
                    )
                ]
            note, download = gr.Markdown(latex_delimiters=[]), gr.DownloadButton("Download", interactive=False)
            # Identifies the upload and options from which the result was made.
            input_key = gr.Textbox(visible="hidden")
    inputs: list[Any] = [input_key, upload, *controls]
    result_components = [*shown, download, note]
    outputs = [*result_components, input_key]

    def build_empty_result(message: str = "", key: str = "") -> list[Any]:
        return [*[None] * len(shown), gr.DownloadButton(value=None, interactive=False), _escape_markdown(message), key]

    def redact_upload(request: gr.Request, progress: gr.Progress = gr.Progress(), *values: Any) -> Any:  # noqa: B008
        key, path, *choices = values
        try:
            result = demo.redact_upload(path, choices, request, is_video, progress)
        except (StreetveilError, OSError) as error:
            # Raising would log a traceback with the file's name.
            cause = BUSY if isinstance(error, BusyError) else cause_of(error)
            return build_empty_result(f"Not redacted: {cause}.", key)
        return [*result, key] if result else gr.skip()

    def cancel_run(request: gr.Request) -> list[Any]:
        demo.cancel_run(request, is_video)
        return build_empty_result()

    def record_upload(path: str, request: gr.Request) -> None:
        demo.record_upload(path, request, is_video)

    def delete_upload(request: gr.Request) -> None:
        demo.record_upload(None, request, is_video)

    def clear_tab(request: gr.Request) -> list[Any]:
        delete_upload(request)
        return [None, *build_empty_result()]

    def report_expiry(request: gr.Request) -> Any:
        if demo.has_result(request, is_video):
            return gr.skip()
        return build_empty_result(f"Not downloaded: {_EXPIRED.format(service.limits.keep_minutes)}.")

    # A failure must not leave an earlier result standing as if it were this one's.
    submit.click(cancel_run, None, outputs, show_progress="hidden").then(
        redact_upload,
        inputs,
        outputs,
        js=_ADD_INPUT_KEY_JS,
        trigger_mode="multiple",
        concurrency_limit=service.settings.worker_count,
        show_progress_on=shown[-1],
    )
    gr.on(
        [component.change for component in inputs],
        None,
        inputs,
        result_components,
        js=_CLEAR_STALE_RESULT_JS.replace("PREVIEW_COUNT", str(len(shown))),
        trigger_mode="multiple",
        show_progress="hidden",
    )
    upload.upload(record_upload, upload, show_progress="hidden")
    upload.clear(delete_upload, show_progress="hidden")
    clear.click(clear_tab, None, [upload, *outputs], show_progress="hidden")
    download.click(report_expiry, None, outputs, show_progress="hidden")


def mount_demo(app: FastAPI, service: Service) -> Callable[[], None]:
    """Returns the function that deletes old uploads and results."""
    demo = Demo(service)
    demo.folder.mkdir()
    os.environ |= {"GRADIO_TEMP_DIR": str(demo.folder), "GRADIO_ANALYTICS_ENABLED": "False"}

    with gr.Blocks(title="streetveil", analytics_enabled=False) as page:
        gr.Markdown(
            "# streetveil\nFaces and licence plates, destroyed for good. "
            f"Files are deleted when you press Clear, or {service.limits.keep_minutes:g} min after their last use."
        )
        for is_video in (False, True):
            _add_tab(demo, service, is_video)
    page.queue(api_open=False, max_size=service.images.places)
    theme = gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"])
    gr.mount_gradio_app(
        app,
        page,
        "/",
        footer_links=[],
        run_history=False,
        theme=theme,
        ssr_mode=False,
        pwa=False,
        mcp_server=False,
        enable_monitoring=False,
        show_error=False,
    )
    mount: Any = app.routes[-1]
    mount.app = Fence(mount.app, demo.folder.resolve())
    return demo.expire
