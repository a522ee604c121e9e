"""REST and Panoramax's API, over real sockets."""

import json
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from clips import numbered, pictures, see_marks, walking_face, write_clip
from PIL import ExifTags, ImageCms
from samples import FACE, XMP, astronaut, camera_exif, contents, encoded, inside, is_black, opened, shown
from servers import peer_python, serving

import streetveil
from streetveil.models import runtime
from streetveil.web import service as service_module

PHOTO = encoded(astronaut(), quality=90)
TOKEN = "a-token-of-enough-length"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("served")) as client:
        yield client


def until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def ended(client, job):
    return until(lambda: (now := client.get(f"/v1/videos/{job['id']}").json())["status"] in ("done", "failed") and now)


def test_an_image_comes_back_as_the_python_call_gives_it(client):
    options = {"style": "blocks", "blocks": 2, "classes": "head", "shape": "mask", "always_redact": ["0,0,20,20"]}
    answer = client.post("/v1/redact", params=options, files={"file": ("a.jpg", PHOTO)})
    assert (answer.content, answer.headers["content-type"]) == (streetveil.redact(PHOTO, **options), "image/jpeg")
    assert answer.content != streetveil.redact(PHOTO, **options | {"blocks": 8})
    found = client.post("/v1/detect", files={"file": encoded(astronaut(), "PNG")}).json()
    assert [tuple(one["box"]) for one in found["detections"]] == [one.box for one in streetveil.detect(astronaut())]


def test_other_options_load_no_other_detector(client, monkeypatch):
    client.post("/v1/redact", files={"file": PHOTO})
    monkeypatch.setattr(runtime, "open_cpu_session", None)
    for options in ({"threshold": "0.02"}, {"threshold": "0.03"}, {"lens": "fisheye"}, {"classes": "person"}, {}):
        assert client.post("/v1/redact", params=options, files={"file": PHOTO}).status_code == 200


@pytest.mark.parametrize(
    ("options", "content", "status", "cause"),
    [
        ({}, PHOTO[:5000], 400, "truncated"),
        ({}, b"text", 400, "not an image"),
        ({}, b"\0\0\0\x18ftypisom" + bytes(60), 400, "video"),
        ({"classes": "cat"}, PHOTO, 400, "unknown class"),
        ({"grow": "nan"}, PHOTO, 400, "grow"),
        ({"treshold": "0.1"}, PHOTO, 422, "treshold"),
        ({"model": "weights"}, PHOTO, 422, "model"),
    ],
)
def test_a_bad_request_names_its_cause(client, options, content, status, cause):
    answer = client.post("/v1/redact", params=options, files={"file": content})
    assert (answer.status_code, cause in answer.text) == (status, True)


def test_a_name_stays_text_in_headers(client):
    name = b"../<img src=x>\x85%0D%0ASet-Cookie: a.jpg"
    body = b'--x\r\nContent-Disposition: form-data; name="file"; filename="%s"\r\n\r\n' % name
    answer = client.post(
        "/v1/redact",
        content=body + PHOTO + b"\r\n--x--\r\n",
        headers={"Content-Type": "multipart/form-data; boundary=x"},
    )
    assert (
        answer.headers["content-disposition"] == "attachment; filename*=UTF-8''_img%20src_x___0D_0ASet-Cookie_%20a.jpg"
    )


def test_a_name_with_a_line_break_makes_a_plain_file_name():
    assert service_module.download_name('C:\\x\\a"\r\nb.png', ".jpg") == "a___b.jpg"


def test_health_metrics_and_openapi(client):
    client.post("/v1/redact", files={"file": ("secret-name.jpg", PHOTO)})
    metrics = client.get("/metrics").text
    assert ('streetveil_requests_total{route="/v1/redact",status="200"}' in metrics, "secret" in metrics) == (
        True,
        False,
    )
    assert client.get("/health").json()["status"] == "ok"
    assert {"/v1/redact", "/v1/detect", "/v1/videos/{job_id}/result", "/blur/"} <= client.get("/openapi.json").json()[
        "paths"
    ].keys()


def test_a_video_is_a_job_that_only_its_id_opens(client, tmp_path):
    frames, faces = zip(*walking_face(8), strict=True)
    upload = {"file": ("<b>.mp4", write_clip(tmp_path / "a.mp4", frames).read_bytes())}
    job = client.post("/v1/videos", params={"style": "solid", "every": 3}, files=upload).json()
    assert (ended(client, job)["tracks"]["face"] >= 1, len(job["id"]) >= 32) == (True, True)
    assert [name.rpartition("/")[2] for name in contents(client.service.folder)] == ["video.mp4"]
    (tmp_path / "b.mp4").write_bytes(client.get(f"/v1/videos/{job['id']}/result").content)
    assert all(map(is_black, pictures(tmp_path / "b.mp4"), faces, strict=False))
    assert [client.get(path).status_code for path in ("/v1/videos", f"/v1/videos/{job['id'][:-1]}/result")] == [
        405,
        404,
    ]
    assert client.delete(f"/v1/videos/{job['id']}").status_code == 204
    assert (client.get(f"/v1/videos/{job['id']}/result").status_code, contents(client.service.folder)) == (404, {})


def test_a_damaged_video_has_no_result_and_jobs_expire(tmp_path):
    upload = {"file": write_clip(tmp_path / "a.mp4", numbered(20)).read_bytes()[:-900]}
    with serving(tmp_path / "served", videos=1, keep_minutes=1e-9) as client:
        job = client.post("/v1/videos", files=upload).json()
        assert "damaged" in ended(client, job)["error"]
        assert [
            client.get(f"/v1/videos/{job['id']}/result").status_code,
            client.post("/v1/videos", files=upload).status_code,
        ] == [409, 503]
        client.service.videos.expire()
        assert (client.get(f"/v1/videos/{job['id']}").status_code, contents(client.service.folder)) == (404, {})


def test_deleting_a_running_job_stops_it_and_leaves_nothing(tmp_path, monkeypatch):
    calls, upload = see_marks(monkeypatch), {"file": write_clip(tmp_path / "a.mp4", numbered(3000)).read_bytes()}
    with serving(tmp_path / "served") as client:
        job = client.service.videos.get(client.post("/v1/videos", files=upload).json()["id"])
        until(lambda: calls)
        client.delete(f"/v1/videos/{job.id}")
        until(lambda: job.ended)
        assert (len(calls) < 3000, contents(client.service.folder)) == (True, {})


def test_a_full_queue_answers_503_while_health_still_answers(tmp_path, monkeypatch):
    go_on, redact = threading.Event(), service_module.redact_bytes
    monkeypatch.setattr(service_module, "redact_bytes", lambda *given: go_on.wait(60) and redact(*given))
    with serving(tmp_path, workers=1, queue=1) as client, ThreadPoolExecutor() as pool:
        waiting = [pool.submit(client.post, "/v1/redact", files={"file": PHOTO}) for _ in range(2)]
        until(lambda: client.service.images.taken == 2)
        refused, health = client.post("/blur/", files={"picture": PHOTO * 100}), client.get("/health")
        go_on.set()
        assert (refused.status_code, refused.headers["retry-after"], health.status_code) == (503, "2", 200)
        assert [one.result().status_code for one in waiting] == [200, 200]


def test_an_upload_past_the_limit_is_refused_whether_or_not_it_says_so(tmp_path):
    with serving(tmp_path, image_mb=1) as client:
        request = client.build_request("POST", "/v1/redact", files={"file": PHOTO + bytes(10**6)})
        chunked = client.post(
            "/v1/redact", content=iter([request.read()]), headers={"Content-Type": request.headers["content-type"]}
        )
        assert [(one.status_code, "limit is 1 MB" in one.text) for one in (client.send(request), chunked)] == [
            (413, True)
        ] * 2


@pytest.mark.parametrize("headers", [{"Host": "rebound.test"}, {"Origin": "http://other.test"}, {"Origin": "null"}])
def test_other_sites_are_refused(client, headers):
    assert client.post("/v1/redact", files={"file": PHOTO}, headers=headers).status_code == 403


def test_a_token_guards_all_but_health(tmp_path):
    with serving(tmp_path, TOKEN) as client:
        ways = [
            {},
            {"headers": {"Authorization": "Bearer wrong"}},
            {"headers": {"Authorization": f"Bearer {TOKEN}", "Host": "blur.test"}},
            {"auth": ("", TOKEN)},
        ]
        assert [client.get("/metrics", **way).status_code for way in ways] == [401, 401, 200, 200]
        assert client.get("/health").status_code == 200


@pytest.mark.parametrize(
    ("options", "cause"), [(["--host", "0.0.0.0"], "--open"), (["--token", "short"], "16 characters")]
)
def test_the_server_does_not_start_unguarded(cli, options, cause):
    status, printed = cli("serve", *options)
    assert (status, cause in printed) == (2, True)


def test_the_command_logs_no_request_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    command = [sys.executable, "-P", "-m", "streetveil", "serve", "--port=0", "--no-demo"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        address = server.stdout.readline().split()[2].rstrip(",")
        try:
            statuses = [
                httpx.post(f"{address}/blur/", files={"picture": one}, trust_env=False).status_code
                for one in (PHOTO, b"?")
            ]
        finally:
            server.send_signal(signal.SIGTERM)
        assert (address.startswith("http://127.0.0.1:"), statuses, server.stdout.read()) == (True, [200, 400], "")
    assert not list(tmp_path.glob("streetveil*"))


@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
def test_panoramax_gets_upright_pixels_with_their_position(client, orientation):
    stored = {
        1: astronaut(),
        3: astronaut()[::-1, ::-1],
        6: np.rot90(astronaut()),
        7: astronaut()[::-1, ::-1].swapaxes(0, 1),
    }[orientation]
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    picture = encoded(
        np.ascontiguousarray(stored), exif=camera_exif(orientation), xmp=XMP, icc_profile=profile, quality=95
    )
    answer = client.post("/blur/", params={"keep": 2}, files={"picture": picture})
    image, as_shown = opened(answer.content), shown(streetveil.redact(picture))
    assert (image.getexif().get(ExifTags.Base.Orientation, 1), image.getexif().get_ifd(ExifTags.IFD.GPSInfo)[1]) == (
        1,
        "S",
    )
    assert (image.info["icc_profile"], b"equirectangular" in image.info["xmp"]) == (profile, True)
    assert np.abs(np.array(image) - as_shown.astype(int)).mean() < 2
    assert np.abs(inside(np.array(image), FACE) - inside(astronaut(), FACE).astype(int)).mean() > 20
    assert json.loads(answer.headers["x-sgblur"])["info"][0]["class"] == "face"


@pytest.mark.parametrize("picture", [PHOTO[:-3000], b"", encoded(astronaut(), "PNG")])
def test_panoramax_never_gets_a_200_for_what_was_not_redacted(client, picture):
    assert client.post("/blur/", files={"picture": ("picture.jpg", picture)}).status_code == 400


def test_panoramax_gets_no_200_when_the_model_fails(client, monkeypatch):
    monkeypatch.setattr(service_module, "redact_bytes", lambda *_: 1 / 0)
    assert client.post("/blur/", files={"picture": PHOTO}, headers={"Connection": "close"}).status_code == 500


def test_geovisios_own_client(tmp_path):
    script = """
import json, pathlib, sys, types
from geovisio.utils.pictures import createBlurredHDPicture
files = types.SimpleNamespace(write=lambda path, data: pathlib.Path(path).write_bytes(data))
blurred = createBlurredHDPicture(files, sys.argv[1], sys.stdin.buffer.read(), sys.argv[2], keep_unblured_parts=True)
print(json.dumps([blurred.image.size, blurred.metadata]))
"""
    with serving(tmp_path / "served", TOKEN) as client:
        address = str(client.base_url).rstrip("/").replace("//", f"//panoramax:{TOKEN}@")
        done = subprocess.run(
            [peer_python(), "-I", "-c", script, address, tmp_path / "a.jpg"],
            input=PHOTO,
            stdout=subprocess.PIPE,
            env={},
            check=True,
        )
    assert json.loads(done.stdout) == [[512, 512], {"service_name": "streetveil", "annotations": []}]
    assert (tmp_path / "a.jpg").read_bytes() == streetveil.redact(PHOTO)
