"""The part of `onnxruntime.transformers` that optimum needs."""
