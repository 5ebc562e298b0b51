import os

import pytest

# Before anything imports torch: the tests want the virtual device even on a machine with a GPU.
os.environ["FOOTHILL"] = "1"
os.environ["GLOO_SOCKET_IFNAME"] = "lo"

pytest.register_assert_rewrite("support")


def pytest_addoption(parser):
    parser.addoption("--all-operators", action="store_true", help="run all of PyTorch's operator samples, not a slice")
    parser.addoption("--programs", type=int, default=300, help="how many random programs to check against the oracle")
