from unittest import mock

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

import mindiesd
from mindiesd.compilation import CompilationConfig, MindieSDBackend


def activate(x):
    return functional.gelu(x, approximate="tanh")


@pytest.fixture(autouse=True)
def inference():
    torch.compiler.reset()
    with torch.no_grad():
        yield


def test_the_switches_are_read_for_each_graph(monkeypatch):
    x, backend = torch.linspace(-4, 4, 33).npu(), MindieSDBackend()
    assert_close(torch.compile(activate, backend=backend)(x), x * torch.sigmoid(1.702 * x))
    assert "changes values" in str(backend.reports[0])
    monkeypatch.setattr(CompilationConfig.fusion_patterns, "enable_fast_gelu", False)
    assert_close(torch.compile(activate, backend=backend)(x[None]), activate(x[None]))
    with pytest.raises(RuntimeError, match="static class"):
        CompilationConfig()


@pytest.mark.parametrize(("switch", "safe"), [("aclgraph_only", False), ("aclgraph_with_compile", True)])
def test_graph_capture(switch, safe, monkeypatch, watch):
    monkeypatch.setattr(CompilationConfig, switch, True)
    monkeypatch.setattr(CompilationConfig, "safe_output_mode", safe)
    compiled = torch.compile(lambda x: x * 2 + x, backend=MindieSDBackend())
    results = [compiled(torch.full((2,), value).npu()) for value in (1.0, 2.0)]
    assert [result[0].item() for result in results] == [3 if safe else 6, 6]
    assert ("mindiesd::muls_add" in watch.ops()) == (switch == "aclgraph_with_compile")


@pytest.mark.parametrize("lazy", [False, True])
def test_a_lazy_capture_reads_the_first_calls_input(lazy, monkeypatch, watch):
    monkeypatch.setattr(CompilationConfig, "aclgraph_only", True)
    monkeypatch.setattr(CompilationConfig, "aclgraph_lazy_capture", lazy)
    compiled = torch.compile(lambda x: x * 2, backend=MindieSDBackend())
    first, second = torch.ones(2).npu(), torch.full((2,), 3.0).npu()
    watch.restart()
    result = compiled(first)
    assert watch.ops()["aten::_foreach_copy_"] == (1 if lazy else 2)
    assert [each[0].item() for each in (result, compiled(second), first)] == [2, 6, 3 if lazy else 1]


@pytest.mark.parametrize(("limit", "captures"), [(0, 3), (2, 4)])
def test_the_oldest_graph_gives_way(limit, captures, monkeypatch):
    monkeypatch.setattr(CompilationConfig, "aclgraph_only", True)
    monkeypatch.setattr(CompilationConfig, "aclgraph_max_entries", limit)
    monkeypatch.setattr(torch.npu, "graph", capture := mock.Mock(wraps=torch.npu.graph))
    compiled = torch.compile(lambda x: x + x, backend=MindieSDBackend(), dynamic=True)
    assert [compiled(torch.ones(size).npu()).sum().item() for size in (2, 3, 4, 3, 2)] == [4, 6, 8, 6, 4]
    assert capture.call_count == captures


@pytest.mark.parametrize("owner", [CompilationConfig, CompilationConfig.fusion_patterns])
def test_an_unknown_setting_is_a_finding(owner, monkeypatch, watch):
    monkeypatch.setattr(owner, "enable_wan", False, raising=False)
    assert [each.kind for each in watch.findings().shown] == ["ignored-argument"]


def test_the_graphs_are_logged(monkeypatch, tmp_path):
    monkeypatch.setattr(CompilationConfig, "graph_log_url", str(tmp_path / "graphs"))
    torch.compile(activate, backend=MindieSDBackend())(torch.ones(2).npu())
    compiled, traced = (path.read_text() for path in sorted((tmp_path / "graphs").iterdir()))
    assert "npu_fast_gelu" in compiled and "npu_fast_gelu" not in traced


def test_the_vendors_functions_compile_whole_for_every_length(monkeypatch):
    monkeypatch.setattr("mindiesd.utils.get_platform.PLATFORM", None)  # as before the first call
    torch.manual_seed(0)
    norm, head_norm = nn.LayerNorm(32).half().npu(), mindiesd.RMSNorm(16).half().npu()

    def block(x, table):
        q = head_norm(mindiesd.layernorm_scale_shift(norm, x, x[:, 0], x[:, 1]).unflatten(2, (2, 16)))
        q = mindiesd.rotary_position_embedding(q, table, table, "rotated_interleaved")
        q = mindiesd.rotary_position_embedding(q, table.float(), table.float(), "rotated_half", fused=False)
        q = mindiesd.attention_forward(q, q, q)
        return mindiesd.sparse_attention(q, q, q, head_num=2, input_layout="BSND", sparse_type="ada_bsa", sparsity=0.5)

    backend = MindieSDBackend()
    compiled = torch.compile(block, backend=backend, fullgraph=True, dynamic=True)
    for rows in (300, 400):
        given = torch.randn(1, rows, 32).half().npu(), torch.rand(rows, 16).half().npu()
        assert_close(compiled(*given), block(*given))
    assert len(backend.reports) == 1


def test_a_cache_counts_its_calls_in_a_compiled_model():
    cache = mindiesd.CacheAgent(mindiesd.CacheConfig("attention_cache", 2, 4, step_interval=2))

    def model(x):
        for _ in range(2):
            x = x + cache.apply(lambda x: x * 2 + x, x)
        return x

    compiled = torch.compile(model, backend=MindieSDBackend())
    assert [compiled(torch.full((1,), step + 1.0).npu()).item() for step in range(4)] == [16, 17, 48, 49]
