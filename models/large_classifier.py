"""The large crop classifier: a bundled graph and head, with the pretrained backbone that `models.backbone` locates."""

from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from streetveil.models import runtime
from streetveil.models.crop_network import convert_to_planar
from streetveil.models.folder import BUNDLED

GRAPH_PATH, HEAD_PATH = BUNDLED / "large_classifier.onnx", BUNDLED / "large_classifier_head.safetensors"


class LargeClassifier:
    """One ONNX session, safe to share between threads. It has the interface of `CropNetwork`."""

    def __init__(
        self, backbone_path: Path, threads: int = 1, uses_cuda: bool = False, head_path: Path = HEAD_PATH
    ) -> None:
        backbone = safetensors.numpy.load_file(backbone_path)
        weights = {name: values for name, values in backbone.items() if not name.startswith("head.")}
        weights |= {name: values.astype(np.float32) for name, values in safetensors.numpy.load_file(head_path).items()}
        onnxruntime = runtime.import_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        # The session copies these values as it loads, so they only have to outlive its constructor.
        initializers = [onnxruntime.OrtValue.ortvalue_from_numpy(values) for values in weights.values()]
        options.add_external_initializers(list(weights), initializers)
        providers = [runtime.CUDA, runtime.CPU] if uses_cuda else [runtime.CPU]
        self._session = onnxruntime.InferenceSession(GRAPH_PATH, options, providers=providers)
        self._session.disable_fallback()

    def run(self, crops: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Takes (n, 128, 128, 4) bytes from `models.crops`. Returns (n, 3) logits for face, plate and person."""
        return np.asarray(self._session.run(None, {"crops": convert_to_planar(crops, 3)})[0])
