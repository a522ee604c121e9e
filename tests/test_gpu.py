"""The GPU's graph and the choice of provider. A stub for ONNX Runtime runs "CUDA" sessions on the CPU."""

import types
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import astronaut

from streetveil.errors import MediaError, UsageError
from streetveil.jobs import devices
from streetveil.jobs.settings import Settings
from streetveil.jobs.sharding import Census
from streetveil.models import gpu_network, runtime
from streetveil.models.crop_network import CropNetwork
from streetveil.models.folder import open_model_folder
from streetveil.models.network import MAX_TILE_SIDE_PX, Network
from streetveil.models.tiling import plan_tiles

FLOORS = (0.05, 0.05, 0.15, 0.15)


@pytest.fixture
def cuda(monkeypatch):
    onnxruntime = runtime.import_onnxruntime()
    state = types.SimpleNamespace(starts=True, input_shapes=set(), gate_error=0)

    class Session(onnxruntime.InferenceSession):
        def __init__(self, network, options, providers):
            self.reported_providers = [runtime.CUDA] * (state.starts and len(providers) > 1) + [runtime.CPU]
            super().__init__(network, options, providers=[runtime.CPU])

        def get_providers(self):
            return self.reported_providers

        def run(self, output_names, inputs):
            state.input_shapes.update(tensor.shape for tensor in inputs.values())
            outputs = super().run(output_names, inputs)
            return [*outputs[:2], outputs[2] + state.gate_error] if "mask" in inputs else outputs

    stub = types.SimpleNamespace(
        InferenceSession=Session,
        SessionOptions=onnxruntime.SessionOptions,
        get_available_providers=lambda: [runtime.CUDA, runtime.CPU],
        preload_dlls=lambda: None,
    )
    monkeypatch.setattr(runtime, "import_onnxruntime", lambda: stub)
    monkeypatch.setattr(runtime, "_has_nvidia_driver", lambda: True)
    monkeypatch.setattr(runtime, "int8_is_faster", lambda: True)
    monkeypatch.setattr(gpu_network, "SIDES_PX", (192, 384))
    return state


def make_tile(height, width):
    return np.dstack([astronaut()[:height, 100 : 100 + width], np.full((height, width), 255, np.uint8)])


@pytest.mark.parametrize("shape", [(192, 192), (128, 192), (320, 256), (384, 384)])
def test_padded_graph_returns_the_candidates_of_the_plain_graph(cuda, shape):
    gpu, cpu = (Network(open_model_folder(), "float32", allows_cuda=allows_cuda) for allows_cuda in (True, False))
    actual, expected = (network.detect(make_tile(*shape), FLOORS) for network in (gpu, cpu))
    assert (gpu.provider, cpu.provider) == (runtime.CUDA, runtime.CPU)
    assert len(expected.candidates) > 0
    np.testing.assert_array_equal(actual.candidates.kinds, expected.candidates.kinds)
    np.testing.assert_allclose(actual.candidates.boxes, expected.candidates.boxes, atol=0.01)
    np.testing.assert_allclose(actual.candidates.scores, expected.candidates.scores, atol=1e-4)
    np.testing.assert_allclose(actual.gate_scores, expected.gate_scores, atol=1e-4)


def test_float16_keeps_the_best_candidate(cuda):
    gpu, cpu = Network(open_model_folder()), Network(open_model_folder(), "float32", allows_cuda=False)
    actual, expected = (network.detect(make_tile(256, 256), FLOORS).candidates for network in (gpu, cpu))
    assert gpu.precision == "float16"
    best = expected.scores.argmax()
    match = np.abs(actual.boxes - expected.boxes[best]).max(1).argmin()
    np.testing.assert_allclose(actual.boxes[match], expected.boxes[best], atol=1)
    assert actual.scores[match] == pytest.approx(expected.scores[best], abs=0.01)


def test_overflow_fails_the_file():
    outputs = np.zeros((2, 1), np.int64), np.full((1, 24), np.nan, np.float32), np.zeros((1, 8, 8, 1), np.float32)
    network = gpu_network.GpuNetwork({64: types.SimpleNamespace(run=lambda *_: outputs)}, "float16")
    with pytest.raises(MediaError, match="--precision float32"):
        network.detect(make_tile(64, 64), FLOORS)


def test_cpu_is_used_if_cuda_does_not_start(cuda, caplog):
    cuda.starts = False
    network = Network(open_model_folder())
    assert (network.provider, network.precision) == (runtime.CPU, "int8")
    assert caplog.text.count("CUDA did not start") == 1


def test_cpu_is_used_if_the_gpu_gives_another_result(cuda, caplog):
    cuda.gate_error = 1
    assert Network(open_model_folder()).provider == runtime.CPU
    assert "differs from the CPU's" in caplog.text


def test_float16_without_a_gpu_is_a_usage_error(cuda):
    cuda.starts = False
    with pytest.raises(UsageError, match="float16 needs an NVIDIA GPU"):
        Network(open_model_folder(), "float16")


def test_crop_batches_have_one_shape_on_a_gpu(cuda):
    path = open_model_folder().network_path("float32", "verifier")
    crops = np.random.default_rng(0).integers(0, 256, (35, 64, 64, 4), np.uint8)
    actual = CropNetwork(path, uses_cuda=True).run(crops)
    assert len(cuda.input_shapes) == 1
    np.testing.assert_allclose(actual, CropNetwork(path).run(crops), atol=1e-3)


@pytest.mark.parametrize(
    ("precision", "census", "gpu_speedup", "expected"),
    [
        ("auto", Census(size=10**6), 100, (runtime.CPU, "int8")),
        ("auto", Census(size=10**10), 100, (runtime.CUDA, "float16")),
        ("auto", Census(size=10**10), 3, (runtime.CPU, "int8")),
        ("auto", Census(size=4 * 10**7), 100, (runtime.CPU, "int8")),
        ("auto", Census(size=4 * 10**7, video_size=4 * 10**7), 100, (runtime.CUDA, "float16")),
        ("float16", Census(size=10**6), 3, (runtime.CUDA, "float16")),
    ],
)
def test_auto_takes_the_gpu_only_if_it_is_faster(cuda, monkeypatch, tmp_path, precision, census, gpu_speedup, expected):
    rates = {runtime.CPU: 1, runtime.CUDA: gpu_speedup}
    monkeypatch.setattr(devices, "measure_pixel_rate", lambda network, _: rates[network.provider])
    # The stamp keeps the stub's sessions out of the cache entries that other tests use.
    model = replace(Settings(precision=precision).model_choice(), stamps=(str(tmp_path),))
    network = devices.select_device(model, census, worker_count=4).load().finder.detector.network
    assert (network.provider, network.precision) == expected


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(1, 120), st.integers(1, 120), st.booleans())
def test_tiles_fit_the_largest_session(row_count, column_count, wraps):
    for tile in plan_tiles(np.ones((row_count, column_count), bool), wraps):
        left, top, right, bottom = tile.window
        assert max(right - left, bottom - top) <= MAX_TILE_SIDE_PX
