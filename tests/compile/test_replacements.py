"""torchair.register_replacement. Its patterns last as long as the process, so the program runs apart."""

import pytest
import torch

from support import run_source

PROGRAM = """
    import torch, torch_npu, torchair

    @torch.library.custom_op("own::double", mutates_args=["out"])
    def double(x: torch.Tensor, out: torch.Tensor) -> None:
        torch.add(x, x, out=out)

    def apart(x, y, gamma):
        return torch_npu.npu_rms_norm(x + y, gamma)[0]

    def fused(x, y, gamma):
        return torch_npu.npu_add_rms_norm(x, y, gamma)[0]

    def layer(x, y, gamma):
        out = torch.empty_like(x)
        double(apart(x, y, gamma), out)
        return out

    def inputs(rows, columns):
        return [torch.randn(shape, device="npu") for shape in ((rows, columns), (rows, columns), (columns,))]

    is_wide = lambda match: match.kwargs["gamma"].meta["val"].shape[0] > 8
    torchair.register_replacement(apart, fused, inputs(2, 4), extra_check=is_wide)
    config = torchair.CompilerConfig()
    config.mode, config.debug.run_eagerly = "reduce-overhead", True
    compiled = torch.compile(layer, backend=torchair.get_npu_backend(compiler_config=config), dynamic=True)
    with torch.no_grad(), torch.profiler.record_function("compiled"):
        given = [inputs(3, 16), inputs(5, 16), inputs(5, 8)]
        results = [compiled(*each) for each in given]
    for (x, y, gamma), result in zip(given, results):
        expected = 2 * torch.nn.functional.rms_norm(x.cpu() + y.cpu(), gamma.shape, gamma.cpu(), 1e-6)
        torch.testing.assert_close(result.cpu(), expected)
"""


@pytest.mark.skipif(torch.__version__ < "2.13", reason="it raises there")
def test_a_pattern_is_applied_where_its_check_holds_and_nothing_is_added(tmp_path):
    run = run_source(tmp_path, PROGRAM)
    assert run.status == 0, run.stderr
    launches = {op["name"]: op["launches"] for op in run.report["ops"]}
    assert launches["npu::npu_add_rms_norm"] == 2
    assert launches["aten::copy_"] == 12 and "aten::clone" not in launches  # the downloads; nor is it replayed
