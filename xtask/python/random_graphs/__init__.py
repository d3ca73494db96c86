"""Seeded random ONNX graphs, with the outputs that ONNX Runtime gives for them."""
