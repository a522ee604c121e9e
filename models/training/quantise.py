"""Makes a model folder's int8 networks from its float32 ones."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from streetveil.labels.pictures import read_rgb
from streetveil.models.network import INPUT_DEVIATION, PAD_VALUE, STRIDES, score_channels_of
from streetveil.models.runtime import import_onnxruntime

CROP_PX = 384
# Values outside these ranges decide nothing, and clipping them leaves finer steps for those that do.
LOGIT_RANGE = (-9.0, 5.0)
BOX_RANGE = (-3.0, 3.5)

_CALIBRATION_BATCH_SIZE = 8

type _InputShape = Sequence[int | str]
"""Batch size, height and width; a string names a dynamic axis."""


def quantise(float_path: Path, images: Sequence[Path], int8_path: Path) -> None:
    """Quantises the detector. Calibrates on `images`, which must come from training data."""
    model, shape = onnx.load(float_path), (1, "height", "width")
    _take_rgbx(model.graph, shape)
    _split_heads(model.graph)
    ranges = {
        output.name: LOGIT_RANGE if output.name.startswith("logits") else BOX_RANGE for output in model.graph.output
    }
    model = _quantise_graph(model, _calibration_crops(images), ranges)
    _take_bytes(model.graph, shape)
    _give_channels_last(model.graph)
    _double_by_copying(model.graph)
    onnx.save(model, int8_path)


def quantise_crop_network(float_path: Path, crops: NDArray[np.uint8], int8_path: Path) -> None:
    """Quantises a network of plain convolutions. Calibrates on `crops`, (n, side, side, 4) bytes of training data.

    The network must normalise RGB by PAD_VALUE and INPUT_DEVIATION before its first convolution. Its last weighted
    layer stays in float32, since logits and box corrections need different ranges.
    """
    model, shape = onnx.load(float_path), ("batch", *crops.shape[1:3])
    _take_rgbx(model.graph, shape)
    head = [node for node in model.graph.node if node.op_type in ("Conv", "Gemm", "MatMul")][-1]
    float_nodes = [node.name for node in model.graph.node[list(model.graph.node).index(head) :]]
    batches = map(_normalise_rgbx, np.array_split(crops, -(-len(crops) // _CALIBRATION_BATCH_SIZE)))
    model = _quantise_graph(model, batches, {}, float_nodes)
    _take_bytes(model.graph, shape)
    onnx.save(model, int8_path)


def _quantise_graph(
    model: onnx.ModelProto,
    batches: Iterator[NDArray[np.float32]],
    ranges: Mapping[str, tuple[float, float]],
    float_nodes: Sequence[str] = (),
) -> onnx.ModelProto:
    """`batches` feed the input `normalised`; `ranges` overrides the calibrated range of the tensors that it names."""
    import_onnxruntime()
    from onnxruntime import quantization

    overrides = {name: [{"rmin": np.float32(low), "rmax": np.float32(high)}] for name, (low, high) in ranges.items()}
    overrides["normalised"] = [
        {"scale": np.array(1 / INPUT_DEVIATION, np.float32), "zero_point": np.array(PAD_VALUE, np.uint8)}  # type: ignore[dict-item]
    ]

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> dict[str, NDArray[np.float32]] | None:
            return next(({"normalised": batch} for batch in batches), None)

    with tempfile.TemporaryDirectory() as scratch:
        prepared = Path(scratch, "prepared.onnx")
        onnx.save(model, prepared)
        quantization.quant_pre_process(prepared, prepared, skip_symbolic_shape=True)
        quantization.quantize_static(
            prepared,
            prepared,
            Reader(),
            nodes_to_exclude=list(float_nodes),
            per_channel=True,
            # Full-range weights overflow in the kernels for x86 without VNNI, which loses faces.
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            # Each range is the mean of the crops' extremes, so that one outlier does not coarsen every step.
            extra_options={"TensorQuantOverrides": overrides, "CalibMovingAverage": True},
        )
        return onnx.load(prepared)


def _normalise_rgbx(crops: NDArray[np.uint8]) -> NDArray[np.float32]:
    return ((crops.astype(np.float32) - PAD_VALUE) / INPUT_DEVIATION).astype(np.float32).transpose(0, 3, 1, 2)


def _calibration_crops(images: Sequence[Path]) -> Iterator[NDArray[np.float32]]:
    """One crop an image, cycling through the scales that the detector runs at."""
    for index, path in enumerate(images):
        scale = (1, 1, 0.5, 0.25)[index % 4]
        rgb = cv2.resize(read_rgb(path), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        rgbx = cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA)
        top, left = (max(side - CROP_PX, 0) // 2 for side in rgbx.shape[:2])
        middle = rgbx[top : top + CROP_PX, left : left + CROP_PX]
        crop = np.full((CROP_PX, CROP_PX, 4), PAD_VALUE, np.uint8)
        crop[: middle.shape[0], : middle.shape[1]] = middle
        yield _normalise_rgbx(crop[None])


def _take_rgbx(graph: onnx.GraphProto, shape: _InputShape) -> None:
    """Drops the input's normalisation and adds an idle channel: the fast kernels need multiples of four."""
    stem = next(node for node in graph.node if node.op_type == "Conv")
    del graph.node[: list(graph.node).index(stem)]
    stem.input[0] = "normalised"
    weights = next(tensor for tensor in graph.initializer if tensor.name == stem.input[1])
    padded = np.pad(numpy_helper.to_array(weights), ((0, 0), (0, 4 - weights.dims[1]), (0, 0), (0, 0)))
    weights.CopyFrom(numpy_helper.from_array(padded, weights.name))
    planar_shape = [shape[0], 4, *shape[1:]]
    graph.input[0].CopyFrom(helper.make_tensor_value_info("normalised", onnx.TensorProto.FLOAT, planar_shape))


def _split_heads(graph: onnx.GraphProto) -> None:
    """Gives logits and boxes an output each, so that each has its own 256 steps."""
    tensors = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    del graph.output[:]
    for stride in STRIDES:
        head = next(node for node in graph.node if node.output[0] == f"stride{stride}")
        for name, channels in ((f"logits{stride}", score_channels_of(stride)), (f"boxes{stride}", list(range(4, 20)))):
            parts = [numpy_helper.from_array(tensors[part][channels], f"{name}.{part}") for part in head.input[1:]]
            graph.initializer.extend(parts)
            graph.node.append(helper.make_node("Conv", [head.input[0], *(part.name for part in parts)], [name], name))
            graph.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, None, None, None]))
        graph.node.remove(head)
        for tensor in [tensor for tensor in graph.initializer if tensor.name in head.input]:
            graph.initializer.remove(tensor)


def _take_bytes(graph: onnx.GraphProto, shape: _InputShape) -> None:
    """The input's quantised form is the pixel's own byte, so decoded pixels go in as they lie in memory."""
    first = next(node for node in graph.node if node.input[0] == "normalised")
    first.CopyFrom(helper.make_node("Transpose", ["rgbx"], list(first.output), perm=[0, 3, 1, 2]))
    graph.input[0].CopyFrom(helper.make_tensor_value_info("rgbx", onnx.TensorProto.UINT8, [*shape, 4]))


def _give_channels_last(graph: onnx.GraphProto) -> None:
    """Matches the layout that int8 kernels use, so that the runtime transposes nothing."""
    for output in graph.output:
        last = next(node for node in graph.node if node.output[0] == output.name)
        last.output[0] = f"{output.name}.planar"
        graph.node.append(helper.make_node("Transpose", [last.output[0]], [output.name], perm=[0, 2, 3, 1]))
        output.CopyFrom(helper.make_tensor_value_info(output.name, onnx.TensorProto.FLOAT, [1, None, None, None]))


def _double_by_copying(graph: onnx.GraphProto) -> None:
    """Replaces each nearest-neighbour Resize with two concatenations: the same bytes, many times sooner."""
    graph.initializer.append(numpy_helper.from_array(np.array([1, 2, 2, 1]), "doubling"))
    for resize in [node for node in graph.node if node.op_type == "Resize"]:
        before = next(node for node in graph.node if node.output[0] == resize.input[0])
        after = next(node for node in graph.node if node.input and node.input[0] == resize.output[0])
        small, wide, large, shape, doubled, reshaped = (f"{resize.name}.{step}" for step in range(6))
        steps = [
            helper.make_node("Transpose", [before.input[0]], [small], perm=[0, 2, 3, 1]),
            helper.make_node("Concat", [small, small], [wide], axis=3),
            helper.make_node("Concat", [wide, wide], [large], axis=2),
            helper.make_node("Shape", [small], [shape]),
            helper.make_node("Mul", [shape, "doubling"], [doubled]),
            helper.make_node("Reshape", [large, doubled], [reshaped]),
            helper.make_node("Transpose", [reshaped], list(after.output), perm=[0, 3, 1, 2]),
        ]
        place = list(graph.node).index(after)
        for step in reversed(steps):
            graph.node.insert(place, step)
        for node in (before, resize, after):
            graph.node.remove(node)
