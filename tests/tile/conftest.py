import warnings

import pytest


@pytest.fixture(autouse=True)
def output(tmp_path, monkeypatch):
    """Where kernels write their files. Meanwhile a warning that no test expects is an error."""
    import pypto

    monkeypatch.setenv("TILE_FWK_OUTPUT_DIR", str(tmp_path / "output"))
    with warnings.catch_warnings():
        warnings.simplefilter("error", pypto.error.KernelWarning)
        yield tmp_path / "output"
