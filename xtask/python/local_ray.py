"""A Ray cluster of several nodes on this machine, for tests and benchmarks. It contacts no other."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

# Ray reads these when it is imported. The second has it listen on 127.0.0.1 alone, on Linux too.
os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}

OBJECT_STORE_BYTES = 600 << 20


@contextmanager
def private_home() -> Iterator[None]:
    """Keeps a Ray that starts meanwhile from asking the clouds' metadata addresses where it runs.

    It does that even with usage statistics off, unless the home folder has a cluster's configuration.
    """
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        models = os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))
        with mock.patch.dict(os.environ, {"HOME": home, "RAY_TMPDIR": home, "HF_HOME": models}):
            yield


@contextmanager
def cluster(nodes: int = 2) -> Iterator[str]:
    """Connects to a new cluster, and gives its address.

    Each node has a core for one worker, and another for reading and writing.
    """
    import ray
    from ray.cluster_utils import Cluster

    with private_home():
        started = Cluster()
        try:
            for _ in range(nodes):
                started.add_node(num_cpus=2, object_store_memory=OBJECT_STORE_BYTES, include_dashboard=False)
            ray.init(address=started.address, logging_level=logging.WARNING)
            yield started.address
        finally:
            ray.shutdown()
            started.shutdown()
