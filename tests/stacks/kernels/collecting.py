"""A plugin for pytest. A failed test's frames hold its tensors, which in Liger's tests are gigabytes."""

import gc


def pytest_runtest_setup():
    gc.collect()
