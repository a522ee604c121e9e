"""Writes a 3 kB detector in the format of a version 1 model directory: python build_network.py OUTPUT.onnx

It detects solid 48 px squares aligned to a 16 px grid: magenta as a face, cyan as a plate.
"""

import math
import sys

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

nodes, initialisers, outputs = [], [], []
for stride in (4, 8, 16, 32, 64):
    weights, biases = np.zeros((24, 3, 1, 1), np.float32), np.zeros(24, np.float32)
    biases[:4], biases[20] = -20, 5
    kernel_px, padding_px = (48, 16) if stride == 16 else (stride, 0)
    if stride == 16:
        weights[:2, :, 0, 0], biases[:2] = np.array([[1, -1, 1], [-1, 1, 1]]) * 30 / 510, -27
        biases[6:20:4] = biases[7:20:4] = math.log(kernel_px / stride)
    initialisers += [numpy_helper.from_array(weights, f"w{stride}"), numpy_helper.from_array(biases, f"b{stride}")]
    pooling = {"kernel_shape": [kernel_px] * 2, "strides": [stride] * 2, "pads": [padding_px] * 4}
    nodes += [
        helper.make_node("AveragePool", ["rgb"], [f"mean{stride}"], count_include_pad=1, **pooling),
        helper.make_node("Conv", [f"mean{stride}", f"w{stride}", f"b{stride}"], [f"stride{stride}"]),
    ]
    outputs.append(helper.make_tensor_value_info(f"stride{stride}", TensorProto.FLOAT, ["N", 24, None, None]))
rgb = helper.make_tensor_value_info("rgb", TensorProto.FLOAT, ["N", 3, "H", "W"])
graph = helper.make_graph(nodes, "markers", [rgb], outputs, initialisers)
onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), sys.argv[1])
