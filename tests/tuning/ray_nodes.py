"""Runs a Ray cluster of two nodes on loopback, prints its address, and stops it when standard input closes."""

import os
import sys
from unittest import mock

ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # the second means loopback


def main():
    os.environ.update(ENVIRONMENT)
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    # The dashboard's process asks cloud metadata servers where it runs, even with usage reporting off.
    with mock.patch.object(Node, "start_api_server"):
        try:
            for _ in range(2):
                small = {"num_cpus": 1, "object_store_memory": 80 << 20, "include_log_monitor": False}
                cluster.add_node(node_ip_address="127.0.0.1", include_dashboard=False, no_monitor=True, **small)
            print(cluster.address, flush=True)
            sys.stdin.read()
        finally:
            cluster.shutdown()


if __name__ == "__main__":
    main()
