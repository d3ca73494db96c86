"""Saving a training run and going on with it. The files are the Rust library's too."""

from ._files import File
from .nn import Module
from .optim import Optimizer


def save(path: File, module: Module, optimizer: Optimizer | None = None) -> None:
    """Writes a module's weights as safetensors, and with them any optimiser's state and the random stream's."""
    module._members().save_file(path, optimizer._native if optimizer else None)


def load(path: File, module: Module, optimizer: Optimizer | None = None) -> None:
    """Sets a module's weights from a file, and any optimiser's state."""
    module._members().load_file(path, optimizer._native if optimizer else None)
