"""Builds the large classifier's ONNX graph: ConvNeXt-Tiny with a face, plate and person head, without weights.

`python -m streetveil.models.training.large_classifier_graph` rewrites the bundled file. Each weight is an external
initializer, named and shaped as in the safetensors files, which `models.large_classifier` supplies at load time.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, StringStringEntryProto, TensorProto, helper, numpy_helper

from streetveil.models.crops import CLASSIFIER_CROP_PX
from streetveil.models.large_classifier import GRAPH_PATH

_STAGE_WIDTHS, _STAGE_DEPTHS, _CLASS_COUNT = (96, 192, 384, 768), (3, 3, 9, 3), 3
INPUT_MEAN, INPUT_DEVIATION = (123.7, 116.3, 103.5), 57.6
_OPSET, _IR_VERSION = 20, 9


class _GraphBuilder:
    """Each method appends nodes and returns the name of their output. Activations are channels-last."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.initializers: list[TensorProto] = []

    def add_node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [name := f"node{len(self.nodes)}"], **attributes))
        return name

    def add_constant(self, values: NDArray[Any]) -> str:
        self.initializers.append(numpy_helper.from_array(values, name := f"constant{len(self.initializers)}"))
        return name

    def add_weight(self, name: str, *shape: int) -> str:
        weight = TensorProto(name=name, dims=shape, data_type=TensorProto.FLOAT, data_location=TensorProto.EXTERNAL)
        weight.external_data.append(StringStringEntryProto(key="location", value="supplied-at-load-time"))
        self.initializers.append(weight)
        return name

    def add_parameters(self, layer: str, *weight_shape: int) -> tuple[str, str]:
        return self.add_weight(f"{layer}.weight", *weight_shape), self.add_weight(f"{layer}.bias", weight_shape[0])

    def add_convolution(self, features: str, layer: str, *weight_shape: int, **attributes: Any) -> str:
        planar = self.add_node("Transpose", features, perm=(0, 3, 1, 2))
        convolved = self.add_node("Conv", planar, *self.add_parameters(layer, *weight_shape), **attributes)
        return self.add_node("Transpose", convolved, perm=(0, 2, 3, 1))

    def add_layer_norm(self, features: str, layer: str, width: int) -> str:
        return self.add_node("LayerNormalization", features, *self.add_parameters(layer, width), epsilon=1e-6)

    def add_linear(self, features: str, layer: str, input_width: int, output_width: int) -> str:
        weight, bias = self.add_parameters(layer, output_width, input_width)
        return self.add_node("Add", self.add_node("MatMul", features, self.add_node("Transpose", weight)), bias)

    def add_block(self, features: str, block: str, width: int) -> str:
        branch = self.add_convolution(features, f"{block}.conv_dw", width, 1, 7, 7, group=width, pads=(3, 3, 3, 3))
        branch = self.add_layer_norm(branch, f"{block}.norm", width)
        branch = self.add_node("Gelu", self.add_linear(branch, f"{block}.mlp.fc1", width, 4 * width))
        branch = self.add_linear(branch, f"{block}.mlp.fc2", 4 * width, width)
        return self.add_node("Add", features, self.add_node("Mul", branch, self.add_weight(f"{block}.gamma", width)))

    def add_head(self, features: str, width: int) -> str:
        """Classifies the means of the whole 4 x 4 feature map and of its central 2 x 2 cells."""
        start, stop, axes = (self.add_constant(np.array(values, np.int64)) for values in ((1, 1), (3, 3), (1, 2)))
        centre = self.add_node("Slice", features, start, stop, axes)
        means = [self.add_node("ReduceMean", cells, axes, keepdims=0) for cells in (features, centre)]
        pooled = self.add_layer_norm(self.add_node("Concat", *means, axis=1), "out.0", 2 * width)
        return self.add_linear(pooled, "out.1", 2 * width, _CLASS_COUNT)


def build_graph() -> ModelProto:
    """The input `crops` is (n, 3, 128, 128) RGB from 0 to 255. The output `logits` is (n, 3)."""
    builder = _GraphBuilder()
    features = builder.add_node("Transpose", "crops", perm=(0, 2, 3, 1))
    features = builder.add_node("Sub", features, builder.add_constant(np.array(INPUT_MEAN, np.float32)))
    features = builder.add_node("Div", features, builder.add_constant(np.array(INPUT_DEVIATION, np.float32)))
    features = builder.add_convolution(features, "stem.0", _STAGE_WIDTHS[0], 3, 4, 4, strides=(4, 4))
    features = builder.add_layer_norm(features, "stem.1", _STAGE_WIDTHS[0])
    for index, (width, depth) in enumerate(zip(_STAGE_WIDTHS, _STAGE_DEPTHS, strict=True)):
        if index:
            layer, input_width = f"stages.{index}.downsample", _STAGE_WIDTHS[index - 1]
            features = builder.add_layer_norm(features, f"{layer}.0", input_width)
            features = builder.add_convolution(features, f"{layer}.1", width, input_width, 2, 2, strides=(2, 2))
        for block_index in range(depth):
            features = builder.add_block(features, f"stages.{index}.blocks.{block_index}", width)
    builder.nodes.append(helper.make_node("Identity", [builder.add_head(features, _STAGE_WIDTHS[-1])], ["logits"]))
    crops = helper.make_tensor_value_info("crops", TensorProto.FLOAT, ("batch", 3, *[CLASSIFIER_CROP_PX] * 2))
    logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, ("batch", _CLASS_COUNT))
    graph = helper.make_graph(builder.nodes, "large_classifier", [crops], [logits], builder.initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION)


if __name__ == "__main__":
    GRAPH_PATH.write_bytes(build_graph().SerializeToString())
