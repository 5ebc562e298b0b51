"""Imports and includes go one way."""

import graphlib

import pytest

from imports import between_folders, cpp_graph, imports_of, python_graph
from support import ROOT

# All that an adapter may import of foothill's. A name that ends in a dot stands for a whole folder.
OPEN_TO = {
    "torch_npu": "_compile.backends _core _device _device.lengths _device.notices _device.pitfalls _hooks.additions "
    "_hooks.after_import _ops.sharding _triton.install _vllm.plugin "
    "_transfer _install.allocator _install.metadata _io. _ops.atb _ops.aten _ops.dtypes _ops.formats _ops.mindiesd "
    "_ops.gradients _ops.npu _ops.npu.formats _ops.unbuilt",
    "torchair": "_compile.plain _compile.replacements",
    "_vllm_ascend": "_ops.registry _ops.vllm_ascend",
    "pypto": "_hooks.dynamo _install.owners _tile.",
    "mindiesd": "_compile.replay _compile.timing _device.pitfalls _diffusion. _hooks.dynamo _install.environment _io. "
    "_ops.attention _ops.blocks _ops.kernels _ops.mindiesd _ops.mindiesd. _ops.npu.quantization _ops.npu.rotary "
    "_ops.sizes compile",
    "tensor_cast": "_calibration. _chips _core _denoising. _io. _llm. _ops.calls _serving.",
    "cli": "_calibration. _chips _core _denoising. _io. _llm. _serving. _tuning.",
    "serving_cast": "_calibration. _io. _serving.",
    "ms_serviceparam_optimizer": "_io. _tuning.fitness",
}


def order_of(graph):
    """What is used comes first. A CycleError names the modules or folders of a cycle."""
    list(graphlib.TopologicalSorter(graph).static_order())
    return list(graphlib.TopologicalSorter(between_folders(graph)).static_order())


def rooms():
    """The switch stands above the vendor's names, and the other rooms below; so each is a package of its own here."""
    graph = {name: used & python_graph().keys() for name, used in python_graph().items()}
    return {
        name.removeprefix("foothill."): {each.removeprefix("foothill.") for each in used}
        for name, used in graph.items()
    }


def users_of(names):
    own = {name: used for name, used in python_graph().items() if name.startswith("foothill.")}
    return {name.split(".")[1] for name, used in own.items() if {each.partition(".")[0] for each in used} & names}


def test_python_has_no_cycle():
    order = order_of(rooms())
    assert order.index("_io") < order.index("_llm") < order.index("_serving") < order.index("_cli")


def test_cpp_has_no_cycle():
    order = order_of(cpp_graph())
    layers = [order.index(f"backend.{name}") for name in ("runtime", "host", "dispatch", "ops")]
    assert layers == sorted(layers)


@pytest.mark.parametrize(
    ("graph", "user", "used"),
    [
        (rooms, "_io.errors", "_io.reading"),
        (rooms, "_llm.keys", "_serving.metrics"),  # only between folders
        (rooms, "torch_npu.npu.utils", "mindiesd"),
        (cpp_graph, "backend.dispatch.plan", "backend.dispatch.compute"),
        (cpp_graph, "backend.runtime.frames", "backend.dispatch.values"),
    ],
)
def test_a_cycle_would_be_seen(graph, user, used):
    edges = graph() | {user: graph()[user] | {used}}
    with pytest.raises(graphlib.CycleError):
        order_of(edges)


def test_an_import_counts_wherever_it_stands():
    source = "def late():\n    from foothill._io import units\n    importlib.import_module('torch.nn')"
    assert imports_of(source) == {"foothill._io.units", "torch"}


def test_only_the_rooms_of_the_device_see_torch():
    assert users_of({"torch"}) == {
        "_vllm",
        "_compile",
        "_device",
        "_diffusion",
        "_hooks",
        "_ops",
        "_probe",
        "_tile",
        "_tile_tuning",
        "_transfer",
        "_triton",
    }


def test_only_the_switch_imports_a_vendors_name():
    assert users_of({path.name for path in (ROOT / "python/compat").iterdir()}) == {"_probe", "_switch"}
    assert not any("foothill._probe.script" in used for used in python_graph().values())  # that is only copied


@pytest.mark.parametrize("package", [path.name for path in (ROOT / "python/compat").iterdir()])
def test_an_adapter_imports_only_what_is_open_to_it(package):
    allowed = [f"foothill.{name}" for name in OPEN_TO[package].split()]
    folders = tuple(name for name in allowed if name.endswith("."))
    used = {each for name, found in python_graph().items() if name.partition(".")[0] == package for each in found}
    assert {name for name in used if name.startswith("foothill") and not name.startswith(folders)} <= set(allowed)


def test_only_the_backend_includes_pytorch():
    including = {
        path.relative_to(ROOT / "src").parts[0]
        for path in (ROOT / "src").rglob("*.[ch]*")
        if any(f"#include <{library}/" in path.read_text() for library in ("ATen", "c10", "torch"))
    }
    assert including == {"backend"}
