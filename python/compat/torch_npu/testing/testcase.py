import numbers
import sys
import unittest
from collections.abc import Mapping, Sequence
from typing import Any

import expecttest
import numpy as np
import torch

from torch_npu.testing.common_utils import set_npu_device

SEED = 666


def run_tests() -> None:
    unittest.main(argv=sys.argv)


def _is_array(value: object) -> bool:
    return isinstance(value, torch.Tensor | np.ndarray | np.generic)


def _on_cpu(value: Any) -> torch.Tensor:
    return value.detach().cpu() if isinstance(value, torch.Tensor) else torch.tensor(np.array(value))


def _wide(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def _distance(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """Zero where both are NaN or the same infinity, and infinite where only one is."""
    x, y = _wide(x), _wide(y)
    return (x - y).abs().nan_to_num(nan=np.inf, posinf=np.inf).masked_fill((x == y) | (x.isnan() & y.isnan()), 0)


class TestCase(expecttest.TestCase):
    precision = 1e-5
    exact_dtype = False
    maxDiff = None
    npu_device: str

    @classmethod
    def setUpClass(cls) -> None:
        cls.npu_device = set_npu_device()

    def setUp(self) -> None:
        torch.manual_seed(SEED)

    def assertEqual(  # type: ignore[override]
        self,
        x: Any,
        y: Any,
        prec: float | str | None = None,
        message: str = "",
        allow_inf: bool = False,
        exact_dtype: bool | None = None,
        msg: str | None = None,
    ) -> None:
        """Equal to within an absolute tolerance, on whatever devices."""
        if isinstance(prec, str):  # called as unittest's own would be
            message = prec
            prec = None
        message = msg or message
        tolerance = self.precision if prec is None else prec
        numeric = [isinstance(value, numbers.Number) and not isinstance(value, bool) for value in (x, y)]
        if _is_array(x) or _is_array(y):
            a, b = _on_cpu(x), _on_cpu(y)
            if any(numeric) and a.numel() == b.numel():
                a, b = a.reshape(()), b.reshape(())
            elif self.exact_dtype if exact_dtype is None else exact_dtype:
                super().assertEqual(a.dtype, b.dtype, message)
            super().assertEqual(a.shape, b.shape, message)
            if a.numel():
                self.assertLessEqual(_distance(a, b).max().item(), tolerance, message)
        elif all(numeric):
            if np.inf in (abs(x), abs(y)) and not allow_inf:
                self.fail(f"Expected finite numeric values - x={x}, y={y}")
            if x != y:
                self.assertLessEqual(abs(x - y), tolerance, message)
        elif isinstance(x, Mapping) and isinstance(y, Mapping):
            super().assertEqual(set(x), set(y), message)
            self.assertEqual([x[key] for key in x], [y[key] for key in x], prec, message, allow_inf, exact_dtype)
        elif all(isinstance(value, Sequence) and not isinstance(value, str | bytes) for value in (x, y)):
            super().assertEqual(len(x), len(y), message)
            for first, second in zip(x, y, strict=True):
                self.assertEqual(first, second, prec, message, allow_inf, exact_dtype)
        else:
            super().assertEqual(x, y, message)

    def assertNotEqual(self, x: Any, y: Any, prec: float | str | None = None, message: str = "") -> None:
        try:
            self.assertEqual(x, y, prec, allow_inf=True)
        except self.failureException:
            return
        self.fail(message or f"{x} == {y}")

    def assertRtolEqual(
        self,
        x: Any,
        y: Any,
        prec: float = 1e-4,
        prec16: float = 1e-3,
        auto_trans_dtype: bool = False,
        message: str | None = None,
    ) -> None:
        """Fails only if more than a share p of the elements miss p absolutely, and more than that relatively."""
        if isinstance(x, Sequence) and isinstance(y, Sequence):
            super().assertEqual(len(x), len(y), message)
            for first, second in zip(x, y, strict=True):
                self.assertRtolEqual(first, second, prec, prec16, auto_trans_dtype, message)
            return
        a, b = _on_cpu(x), _on_cpu(y)
        if auto_trans_dtype:
            a = a.to(b.dtype)
        super().assertEqual(a.shape, b.shape, message or "shape error")
        super().assertEqual(a.dtype, b.dtype, message or "dtype error")
        self.assertTrue(torch.equal(a.isnan(), b.isnan()), message or "NaNs are in different places")
        if a.dtype == torch.bfloat16:
            self.assertTrue(torch.allclose(a, b, prec16, prec16, equal_nan=True), message or "result error")
            return
        share = prec16 if a.dtype == torch.float16 else prec
        distance = _distance(a, b)
        relative = (
            (distance / torch.maximum(_wide(a).abs(), _wide(b).abs())).nan_to_num(np.inf).masked_fill(distance == 0, 0)
        )
        misses = min(int((distance > share).sum()), int((relative > share).sum()))
        self.assertLessEqual(
            misses, share * a.numel(), message or f"result error: largest difference {distance.max() if misses else 0}"
        )
