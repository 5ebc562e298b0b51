"""`foothill estimate` against diffusers' own transformers, at full width and with a few blocks."""

import json
from pathlib import Path

import pytest

from foothill import estimate
from support import foothill_run

SCRIPT = Path(__file__).with_name("denoisers.py")
PICTURE = {"batch": 1, "height": 1024, "width": 1024, "frames": 1, "text_len": 512}
CASES = [
    {"config": {"_class_name": "FluxTransformer2DModel", "num_layers": 2, "num_single_layers": 4}, "sizes": PICTURE},
    {"config": {"_class_name": "QwenImageTransformer2DModel", "num_layers": 4}, "sizes": PICTURE},
    {
        "config": {"_class_name": "WanTransformer3DModel", "num_layers": 2},
        "sizes": PICTURE | {"height": 720, "width": 1280, "frames": 81},
    },
]
TWO_RANKS = "-m torch.distributed.run --nproc-per-node=2 --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0"


@pytest.mark.parametrize("ulysses", [1, 2])
def test_a_pass_takes_what_diffusers_does(tmp_path, ulysses):
    launcher = [*TWO_RANKS.split(), "--local-addr=127.0.0.1"] * (ulysses > 1)
    run = foothill_run(tmp_path, "--no-values", *launcher, SCRIPT, json.dumps(CASES), "answers.json")
    assert run.status == 0, run.stderr
    for case, real in zip(CASES, json.loads((tmp_path / "answers.json").read_text()), strict=True):
        (tmp_path / "config.json").write_text(json.dumps(case["config"]))
        report = estimate(tmp_path, ulysses=ulysses, **case["sizes"])
        assert report["parameters"] == real["parameters"]
        assert report["pass"]["predicted_seconds"] == pytest.approx(real["seconds"], rel=0.05), case
