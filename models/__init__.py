"""The detector: model folders, ONNX sessions, gate, tiles and merging."""
