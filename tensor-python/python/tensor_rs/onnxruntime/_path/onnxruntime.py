"""What a child process finds under this name. It gives way to the stand-in."""

from tensor_rs.onnxruntime import install

install()
