import numbers
import os
import random
import sys
import unittest
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import expecttest
import numpy as np
import torch

from torch_npu.testing.common_utils import is_iterable, set_npu_device

SEED = int(os.environ.get("SEED", 666))


def run_tests() -> None:
    unittest.main(argv=sys.argv)


def _is_array(value: object) -> bool:
    return isinstance(value, torch.Tensor | np.ndarray | np.generic)


def _on_cpu(value: Any) -> torch.Tensor:
    return value.detach().cpu().to_dense() if isinstance(value, torch.Tensor) else torch.tensor(np.array(value))


def _warnings_of(call: Callable[[], object]) -> list[warnings.WarningMessage]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call()
    return caught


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
        random.seed(SEED)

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
        """Equal to within an absolute tolerance, on whatever devices, once y has the dtype of x."""
        if isinstance(prec, str):  # called as unittest's own would be
            message = prec
            prec = None
        message = msg or message
        tolerance = self.precision if prec is None else prec
        numeric = [isinstance(value, numbers.Number) for value in (x, y)]
        if all(numeric):
            if np.inf in (abs(x), abs(y)) and not allow_inf:
                self.fail(f"Expected finite numeric values - x={x}, y={y}")
            if x != y:
                self.assertLessEqual(abs(x - y), tolerance, message)
        elif all(is_number or _is_array(value) for is_number, value in zip(numeric, (x, y), strict=True)):
            a, b = _on_cpu(x), _on_cpu(y)
            if any(numeric) and a.numel() == b.numel():
                a, b = a.reshape(()), b.reshape(())
            elif self.exact_dtype if exact_dtype is None else exact_dtype:
                super().assertEqual(a.dtype, b.dtype, message)
            elif isinstance(x, torch.Tensor) and isinstance(y, torch.Tensor):
                b = b.to(torch.float32 if x.is_cpu and x.dtype in (torch.float16, torch.bfloat16) else x.dtype)
            super().assertEqual(a.shape, b.shape, message)
            if a.numel():
                self.assertLessEqual(_distance(a, b).max().item(), tolerance, message)
        elif isinstance(x, Mapping) and isinstance(y, Mapping):
            super().assertEqual(set(x), set(y), message)
            self.assertEqual([x[key] for key in x], [y[key] for key in x], prec, message, allow_inf, exact_dtype)
        elif all(is_iterable(value) and not isinstance(value, str | bytes | set) for value in (x, y)):
            super().assertEqual(len(x), len(y), message)
            for first, second in zip(x, y, strict=True):
                self.assertEqual(first, second, prec, message, allow_inf, exact_dtype)
        else:
            super().assertEqual(x, y, message)

    def assertAlmostEqual(  # type: ignore[override]
        self, x: Any, y: Any, places: int = 0, msg: str = "", delta: float | None = None, allow_inf: bool = False
    ) -> None:
        self.assertEqual(x, y, 10**-places if places else delta, msg, allow_inf)

    def assertTensorsSlowEqual(self, x: Any, y: Any, prec: float | None = None, message: str = "") -> None:
        self.assertEqual(x, y, prec, message, exact_dtype=True)

    def assertObjectIn(self, obj: object, iterable: Iterable[object]) -> None:
        self.assertTrue(any(obj is each for each in iterable), "object not found in iterable")

    def assertWarns(self, call_fn: Callable[[], object], msg: str = "") -> None:  # type: ignore[override]
        self.assertTrue(_warnings_of(call_fn), msg)

    def assertNotWarn(self, call_fn: Callable[[], object], msg: str = "") -> None:
        self.assertFalse(_warnings_of(call_fn), msg)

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
            for first, second in zip(x, y, strict=False):  # as with the vendor, the shorter one decides
                self.assertRtolEqual(first, second, prec, prec16, auto_trans_dtype, message)
            return
        a, b = _on_cpu(x), _on_cpu(y)
        if auto_trans_dtype or isinstance(x, Sequence):
            a = a.to(b.dtype)
        elif isinstance(y, Sequence):
            b = b.to(a.dtype)
        super().assertEqual(a.shape, b.shape, message or "shape error")
        super().assertEqual(a.dtype, b.dtype, message or "dtype error")
        self.assertTrue(torch.equal(a.isnan(), b.isnan()), message or "NaNs are in different places")
        if a.dtype == torch.bfloat16:
            self.assertTrue(torch.allclose(a, b, prec16, prec16, equal_nan=True), message or "result error")
            return
        share = {torch.float16: prec16, torch.bool: 0}.get(a.dtype, prec)
        distance = _distance(a, b)
        relative = (
            (distance / torch.maximum(_wide(a).abs(), _wide(b).abs())).nan_to_num(np.inf).masked_fill(distance == 0, 0)
        )
        misses = min(int((distance > share).sum()), int((relative > share).sum()))
        self.assertLessEqual(
            misses, share * a.numel(), message or f"result error: largest difference {distance.max() if misses else 0}"
        )
