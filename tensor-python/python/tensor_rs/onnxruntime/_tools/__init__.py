"""What packages import of onnxruntime's tools just to run a model, for when the real package is not installed."""
