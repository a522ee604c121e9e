"""How near the int8 network comes to what one core can multiply.

python -m benchmarks.peak
"""

import math
import timeit

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from benchmarks.scoring import print_table
from streetveil.models.folder import open_model_folder
from streetveil.models.network import Network
from streetveil.models.runtime import CPU, import_onnxruntime

SIDE_PX, MATRIX_SIDE = 1024, 2048


def network_macs() -> int:
    model = onnx.load(open_model_folder().network_path("float32"))
    for dimension, size in zip(model.graph.input[0].type.tensor_type.shape.dim, (1, 3, SIDE_PX, SIDE_PX), strict=True):
        dimension.dim_value = size
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    sizes = {
        one.name: [d.dim_value for d in one.type.tensor_type.shape.dim] for one in (*graph.value_info, *graph.output)
    }
    kernels = {one.name: math.prod(one.dims[1:]) for one in graph.initializer}
    return sum(
        math.prod(sizes[node.output[0]]) * kernels[node.input[1]] for node in graph.node if node.op_type == "Conv"
    )


def matrix_seconds() -> float:
    """One large int8 product in the same runtime, which nothing but arithmetic holds back."""
    shape, runtime = (MATRIX_SIDE, MATRIX_SIDE), import_onnxruntime()
    first = helper.make_tensor_value_info("a", TensorProto.UINT8, shape)
    last = helper.make_tensor_value_info("c", TensorProto.INT32, shape)
    weights = numpy_helper.from_array(np.ones(shape, np.int8), "b")
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["a", "b"], ["c"])], "peak", [first], [last], [weights]
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session, given = runtime.InferenceSession(model.SerializeToString(), options, [CPU]), np.ones(shape, np.uint8)
    return min(timeit.repeat(lambda: session.run(None, {"a": given}), number=1, repeat=20))


def main() -> None:
    network, tile = Network(open_model_folder(), "int8"), np.zeros((SIDE_PX, SIDE_PX, 4), np.uint8)
    ours = network_macs() / min(timeit.repeat(lambda: network.run(tile), number=1, repeat=20)) / 1e9
    peak = MATRIX_SIDE**3 / matrix_seconds() / 1e9
    print_table("GMAC a second", ["Network", "Matrix", "Share"], [[f"{ours:.0f}", f"{peak:.0f}", f"{ours / peak:.0%}"]])


if __name__ == "__main__":
    main()
