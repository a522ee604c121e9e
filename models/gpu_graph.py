"""Derives the graph that a GPU runs from the detector's float32 graph.

Building cuDNN's plans takes far longer than running them, and ONNX Runtime builds them again whenever a convolution's
input shape changes. So this graph pads each tile to one square shape. It zeroes the padding before each convolution
that would read it, so the result equals that of the unpadded tile. It returns only the cells that reach their floor.
"""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from streetveil.kinds import DETECTED_KINDS
from streetveil.models.network import GATE_CHANNEL, GATE_STRIDE, PAD_VALUE, STRIDES


class _GraphBuilder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self._counter = itertools.count()

    def add_node(self, op_type: str, *inputs: str | Sequence[int] | NDArray[Any], name: str = "", **fields: Any) -> str:
        """Returns the output's name. An input that is not a tensor's name becomes an initializer."""
        name = name or f"gpu.{next(self._counter)}"
        input_names = [value if isinstance(value, str) else self.add_initializer(value) for value in inputs]
        self.nodes.append(helper.make_node(op_type, input_names, [name], **fields))
        return name

    def add_initializer(self, values: Sequence[int] | NDArray[Any], name: str = "") -> str:
        array = values if isinstance(values, np.ndarray) else np.array(values, np.int64)
        self.initializers.append(numpy_helper.from_array(array, name or f"gpu.{next(self._counter)}"))
        return self.initializers[-1].name


def build_gpu_graph(float32_path: Path, side_px: int, precision: str) -> bytes:
    """Returns a serialized ONNX model for tiles of up to `side_px` by `side_px`.

    Inputs:
        rgbx: (1, height, width, 4) bytes.
        pads: The Pad operator's argument that extends `rgbx` to `side_px`.
        mask: (1, 1, side_px / 64, side_px / 64), 1 over the tile and 0 over the padding.
        min_logits: The floor of each class.
    Outputs:
        indices: (2, count), the cell index and class of each logit in the tile that is not under its floor. Cells are
            numbered by stride, row and column.
        cells: (count, channels), the float32 graph's output at those cells.
        gate: (1, side_px / 8, side_px / 8, 1) logits.
    """
    model, builder, dtype = onnx.load(float32_path), _GraphBuilder(), np.dtype(precision)
    element_type = helper.np_dtype_to_tensor_dtype(dtype)
    padded = builder.add_node(
        "Pad", builder.add_node("Cast", "rgbx", to=element_type), "pads", np.array(PAD_VALUE, dtype)
    )
    square = builder.add_node("Reshape", padded, [1, side_px, side_px, 4])
    builder.add_node("Transpose", square, perm=[0, 3, 1, 2], name=model.graph.input[0].name)
    scales = {stride: np.array([1, 1, *[STRIDES[-1] / stride] * 2], np.float32) for stride in STRIDES}
    masks = {stride: builder.add_node("Resize", "mask", "", scales[stride]) for stride in STRIDES}
    _copy_network(model.graph, builder, dtype, masks)
    _add_selection(builder, side_px, masks)

    mask_side = side_px // STRIDES[-1]
    inputs = [
        helper.make_tensor_value_info("rgbx", onnx.TensorProto.UINT8, [1, "height", "width", 4]),
        helper.make_tensor_value_info("pads", onnx.TensorProto.INT64, [8]),
        helper.make_tensor_value_info("mask", element_type, [1, 1, mask_side, mask_side]),
        helper.make_tensor_value_info("min_logits", element_type, [len(DETECTED_KINDS)]),
    ]
    output_types = {"indices": onnx.TensorProto.INT64, "cells": onnx.TensorProto.FLOAT, "gate": onnx.TensorProto.FLOAT}
    outputs = [helper.make_tensor_value_info(name, output_type, None) for name, output_type in output_types.items()]
    model.graph.CopyFrom(helper.make_graph(builder.nodes, "gpu", inputs, outputs, builder.initializers))
    return bytes(model.SerializeToString())


def _copy_network(
    graph: onnx.GraphProto, builder: _GraphBuilder, dtype: np.dtype[Any], masks: Mapping[int, str]
) -> None:
    """Converts the weights to `dtype`, gives the fourth input channel zero weights, and masks the padding."""
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    constants |= {n.output[0]: numpy_helper.to_array(n.attribute[0].t) for n in graph.node if n.op_type == "Constant"}
    weights_name = next(node for node in graph.node if node.op_type == "Conv").input[1]
    constants[weights_name] = np.pad(constants[weights_name], ((0, 0), (0, 1), (0, 0), (0, 0)))
    # Resize takes its scales as float32, whatever the type of its data.
    scale_names = {node.input[2] for node in graph.node if node.op_type == "Resize"}
    for name, values in constants.items():
        builder.add_initializer(values if name in scale_names else values.astype(dtype), name)

    strides = {graph.input[0].name: 1}
    for node in (node for node in graph.node if node.op_type != "Constant"):
        stride = strides[node.input[0]]
        if node.op_type == "Resize":
            stride //= int(constants[node.input[2]][-1])
        elif node.op_type == "Conv":
            step = helper.get_node_attr_value(node, "strides")[0]
            # With a step of 2, a 3 x 3 kernel reads nothing beyond the right or bottom edge.
            if step == 1 and constants[node.input[1]].shape[-1] > 1:
                node.input[0] = builder.add_node("Mul", node.input[0], masks[stride])
            stride *= step
        strides[node.output[0]] = stride
        builder.nodes.append(node)


def _add_selection(builder: _GraphBuilder, side_px: int, masks: Mapping[int, str]) -> None:
    maps = {stride: builder.add_node("Transpose", f"stride{stride}", perm=[0, 2, 3, 1]) for stride in STRIDES}
    flattened = [builder.add_node("Reshape", maps[stride], [(side_px // stride) ** 2, -1]) for stride in STRIDES]
    cells = builder.add_node("Concat", *flattened, axis=0)
    logits = builder.add_node("Slice", cells, [0], [len(DETECTED_KINDS)], [1])
    # Unlike GreaterOrEqual, this selects NaN, so that the caller sees an overflow.
    reaches_floor = builder.add_node("Not", builder.add_node("Less", logits, "min_logits"))
    mask = builder.add_node("Concat", *(builder.add_node("Reshape", masks[one], [-1, 1]) for one in STRIDES), axis=0)
    is_selected = builder.add_node("And", reaches_floor, builder.add_node("Cast", mask, to=onnx.TensorProto.BOOL))
    cell_indices = builder.add_node("Gather", builder.add_node("NonZero", is_selected, name="indices"), np.array(0))
    builder.add_node("Cast", builder.add_node("Gather", cells, cell_indices), to=onnx.TensorProto.FLOAT, name="cells")
    gate = builder.add_node("Slice", maps[GATE_STRIDE], [GATE_CHANNEL], [GATE_CHANNEL + 1], [3])
    builder.add_node("Cast", gate, to=onnx.TensorProto.FLOAT, name="gate")
