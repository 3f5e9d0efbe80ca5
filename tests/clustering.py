"""A real Ray cluster on loopback: a head with no CPUs, and a node for each worker."""

import os
import secrets
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

# Without the second, Ray listens on the machine's outward address whatever it is told. It is read on import.
_ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# A stray call to Ray with no connection would otherwise start a stock head.
_ENVIRONMENT["RAY_ENABLE_AUTO_CONNECT"] = "0"


@contextmanager
def started(workers=2):
    """Ray's own `Cluster`, whose nodes are processes. Each has the environment that there is when it is added."""
    # A short path, since Ray makes sockets in it.
    with (
        tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder,
        patch.dict(os.environ, _ENVIRONMENT, RAY_AUTH_TOKEN=secrets.token_hex(32), RAY_TMPDIR=folder, TMPDIR=folder),
    ):
        from ray.cluster_utils import Cluster

        # With no such file in its home, a head asks the clouds' metadata services where it is, statistics or not.
        Path(folder, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        cluster, home = Cluster(), os.environ["HOME"]
        try:
            os.environ["HOME"] = folder
            cluster.add_node(num_cpus=0, include_dashboard=False, no_monitor=True)
            os.environ["HOME"] = home
            for _ in range(workers):
                cluster.add_node()
            yield cluster
        finally:
            cluster.shutdown()
