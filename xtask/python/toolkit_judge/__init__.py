"""Judges the toolkit's commands against the onnx package and ONNX Runtime."""
