"""Every fused operator against the vendor's wheel: its schema, its shape function, and whether it has a gradient."""

import collections
import functools
import re
import runpy
import sys
from unittest import mock

import pytest
import torch
import yaml

import samples
import torch_npu
from foothill import _core
from foothill._ops.no_gradient import has_gradient
from foothill._ops.npu import OPERATORS
from vendor import torch_npu_folder

NODES = "include/torch_npu/csrc/aten/Functions.h"
NUMBERED = "TORCH_DTYPE_ENUM_VALUE_TO_SCALAR_TYPE_MAP"


def as_registered(declared):
    """The vendor's generator makes one list of several outputs. Ours says that it is written."""
    head, _, results = declared.rpartition(" -> ")
    count = results.count("!")
    if count < 2 or "." not in head.partition("(")[0]:
        return declared
    return f"{head.rsplit(',', count)[0]}, Tensor(a!)[] out) -> ({', '.join(['Tensor'] * count)})"


@functools.cache
def vendor_schemas():
    text = (torch_npu_folder() / "csrc/aten/npu_native_functions_by_codegen.yaml").read_text()
    found = collections.defaultdict(dict)
    for entry in yaml.load(text, yaml.CSafeLoader)["custom"]:
        schema = torch._C.parse_schema(as_registered(entry["func"]))
        found[schema.name][schema.overload_name] = schema
    return dict(found)


@functools.cache
def shape_functions():
    """The wheel's module runs with its registration and its imports replaced."""
    found = {}

    def collect(library, name, *keys):
        return lambda function: found.setdefault(name, function)

    vendor = mock.MagicMock(**{name: value for name, value in vars(torch_npu).items() if type(value) is int})
    vendor.ops_error.return_value = ""
    vendor.get_soc_version.return_value = 223
    vendor.get_cann_version.return_value = "9.0.0"
    names = ["torch_npu", "torch_npu.utils._error_code", "torch_npu.npu.utils", "torch_npu.npu._backends"]
    with (
        mock.patch.dict(sys.modules, dict.fromkeys(names, vendor)),
        mock.patch.multiple(torch.library, Library=mock.MagicMock(), impl=collect),
        mock.patch.multiple(torch, ops=mock.MagicMock()),
        mock.patch("torch.fx.node.has_side_effect"),
    ):
        runpy.run_path(str(torch_npu_folder() / "op_plugin/meta/_meta_registrations.py"))
    return found, vendor


def described(schema):
    """SymInt takes all that int does, and results' names mean nothing."""

    def kind(value):
        written = value.alias_info is not None and value.alias_info.is_write
        return str(value.type).replace("SymInt", "int"), written

    arguments = [
        (each.name, *kind(each), each.kwarg_only, each.default_value if each.has_default_value() else ...)
        for each in schema.arguments
    ]
    return arguments, [kind(each) for each in schema.returns]


@pytest.mark.parametrize("name", OPERATORS)
def test_schema(name):
    packet = OPERATORS[name]
    assert getattr(torch_npu, name) is packet is getattr(torch.ops.npu, name)
    ours = {key: described(schema) for key, schema in packet._schemas.items()}
    assert ours == {key: described(schema) for key, schema in vendor_schemas()[name].items()}


def test_gradients_are_where_the_device_has_them():
    """Its autograd has a node for each, some under the name of a private form."""
    nodes = set(re.findall(r"(\w+)backward0", (torch_npu_folder() / NODES).read_text().lower()))
    launches = {
        name: own.default
        for name, own in OPERATORS.items()
        if _core.find_row(f"npu::{name}").is_one_launch and "default" in own.overloads()
    }
    ours = {name for name, op in launches.items() if has_gradient(op)}
    theirs = {name for name in launches if name.replace("_", "") in nodes}
    assert {name for name in ours ^ theirs if not name.endswith(("_", "_backward"))} == set()


CALLS = [(call, 223) for call in samples.gather()] + [(call, 260) for call in samples.gather("calls_on_950")]


@pytest.mark.parametrize(("call", "soc_version"), CALLS, ids=[call.name for call, _ in CALLS])
def test_shapes(call, soc_version):
    functions, vendor = shape_functions()
    if call.name not in functions:
        pytest.skip("the wheel has no shape function for it")
    vendor.get_soc_version.return_value = soc_version
    numbers = {dtype: number for number, dtype in functions[call.name].__globals__[NUMBERED].items() if number < 256}
    args, kwargs = call.on("meta")
    if "ScalarType" not in str(vendor_schemas()[call.base][call.name.partition(".")[2]]):
        args, kwargs = torch.utils._pytree.tree_map_only(torch.dtype, numbers.get, (args, kwargs))
    expected = samples.tensors_in(functions[call.name](*args, **kwargs))
    found = samples.tensors_in(call.operator(*args, **kwargs))
    assert [(each.shape, each.dtype) for each in found] == [(each.shape, each.dtype) for each in expected]
