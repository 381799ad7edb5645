"""A Ray cluster of two nodes on loopback. Prints its address, and lasts until its input closes."""

import sys

from ray.cluster_utils import Cluster

cluster = Cluster()
try:
    for _ in range(2):
        cluster.add_node(num_cpus=1, resources={"TPU": 0}, include_dashboard=False, object_store_memory=2**27)
    print(cluster.address, flush=True)
    sys.stdin.read()
finally:
    cluster.shutdown()
