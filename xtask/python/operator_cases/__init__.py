"""Single nodes that the conformance suite lacks, with ONNX Runtime's outputs as the expected values."""
