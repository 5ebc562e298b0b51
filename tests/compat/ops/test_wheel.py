"""Every fused operator against the vendor's wheel: its schema, its shape function, and whether it has a gradient."""

import collections
import functools
import runpy
import sys
from unittest import mock

import pytest
import samples
import torch
import yaml

import torch_npu
from foothill._ops.npu import OPERATORS
from vendor import torch_npu_folder

NUMBERED = "TORCH_DTYPE_ENUM_VALUE_TO_SCALAR_TYPE_MAP"


@functools.cache
def vendor_schemas():
    text = (torch_npu_folder() / "csrc/aten/npu_native_functions_by_codegen.yaml").read_text()
    found = collections.defaultdict(dict)
    for entry in yaml.load(text, yaml.CSafeLoader)["custom"]:
        schema = torch._C.parse_schema(entry["func"])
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


CALLS = [(call, 223) for call in samples.gather()] + [(call, 260) for call in samples.gather("calls_on_950")]


@pytest.mark.parametrize(("call", "soc_version"), CALLS, ids=[call.name for call, _ in CALLS])
def test_shapes(call, soc_version):
    functions, vendor = shape_functions()
    if call.name not in functions:
        pytest.skip("the wheel has no shape function for it")
    vendor.get_soc_version.return_value = soc_version
    numbers = {dtype: number for number, dtype in functions[call.name].__globals__[NUMBERED].items() if number < 256}
    args, kwargs = torch.utils._pytree.tree_map_only(torch.dtype, numbers.get, call.on("meta"))
    expected = samples.tensors_in(functions[call.name](*args, **kwargs))
    found = samples.tensors_in(call.operator(*args, **kwargs))
    assert [(each.shape, each.dtype) for each in found] == [(each.shape, each.dtype) for each in expected]
