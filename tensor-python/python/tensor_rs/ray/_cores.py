"""What Ray has given this process to compute on."""

import ray


def given_cores() -> int:
    """The cores of this actor or task, and at least one. Outside Ray it is 0, which stands for all."""
    if not ray.is_initialized() or ray.get_runtime_context().worker.mode != ray.WORKER_MODE:
        return 0
    return max(1, int(ray.get_runtime_context().get_assigned_resources().get("CPU", 1)))
