import pytest


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """`tune` keeps its study in the working folder."""
    monkeypatch.chdir(tmp_path)
