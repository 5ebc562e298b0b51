"""Running tile kernels in tests."""

import inspect

import torch

import pypto


def traced(function, inputs, like):
    """The results of function(*inputs) as a traced kernel, in tensors like those given."""
    outputs = [torch.zeros_like(each, memory_format=torch.contiguous_format) for each in like]
    tensors = [pypto.from_torch(each.contiguous()) for each in (*inputs, *outputs)]
    with pypto.function("traced", *tensors):
        pypto.set_vec_tile_shapes(*[32] * (max(each.dim() for each in inputs or like) - 1), 128)
        pypto.set_cube_tile_shapes([32, 32], [32, 64], [32, 32])
        results = function(*tensors[: len(inputs)])
        pypto.set_vec_tile_shapes(8, 32, 32, 32, 32)
        for target, result in zip(
            tensors[len(inputs) :], results if isinstance(results, tuple) else [results], strict=True
        ):
            assert (result.shape, result.dtype) == (target.shape, target.dtype)
            target.move(result)
    pypto.runtime._device_run_once_data_from_host(*tensors)
    return outputs


def launch(kernel, *tensors, **constants):
    """Runs it on the device, and gives back the last tensor."""
    moved = [each.npu() for each in tensors]
    kernel(*moved, **constants)
    return moved[-1].cpu()


def marked(function, mark="# here"):
    """ "file.py:12" for the line of the function that ends in the mark."""
    function = inspect.unwrap(function)
    lines, first = inspect.getsourcelines(function)
    (found,) = [number for number, line in enumerate(lines, first) if line.rstrip().endswith(mark)]
    return f"{function.__code__.co_filename}:{found}"
