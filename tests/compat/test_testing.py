"""torch_npu.testing, used as the vendor's tests use it."""

import numpy as np
import torch

from torch_npu.testing import common_distributed, common_utils, decorator, testcase


@decorator.instantiate_tests
class TestHelpers(testcase.TestCase):
    @decorator.Dtypes(torch.float16, torch.int32, torch.bool)
    @decorator.Formats(-1)
    def test_dtype_tensors(self, device, dtype1, format_id):
        cpu, npu = common_utils.create_dtype_tensor((3, 4), dtype1, format_id, no_zero=True, device=device)
        self.assertTrue(npu.is_npu and npu.dtype == dtype1 and cpu.all())
        self.assertEqual(cpu, npu)

    def test_equal_is_absolute_and_crosses_devices(self):
        cpu, npu = common_utils.create_common_tensor([np.float32, -1, (5,)], 1, 2)
        self.assertEqual({"a": [cpu, 1.0]}, {"a": [npu + 5e-6, 1.000001]})
        for other in (npu + 1e-4, npu[:4], npu * float("nan")):
            self.assertNotEqual(cpu, other)

    def test_equal_takes_any_iterable_and_casts_the_second_tensor(self):
        x = torch.tensor([1.0001, 2])
        self.assertEqual(x.half().npu(), x)
        self.assertNotEqual(x, x.half().npu())
        self.assertEqual(x.npu().storage(), x.storage())
        self.assertEqual(list(x.npu()), x)
        self.assertAlmostEqual(x, [1, 2], places=3)

    def test_scaling_case_has_twin_models(self):
        control, scaled, _, _, data, loss, _ = common_utils._create_scaling_case()
        self.assertEqual(loss(control(data[0][0]), data[0][1]), loss(scaled(data[0][0]), data[0][1]))
        for on_cpu, on_npu in common_utils.test_2args_broadcast(torch.add):
            self.assertRtolEqual(on_cpu, on_npu)

    def test_rtol_allows_a_share_of_misses(self):
        x = torch.ones(30_000)
        few, many = x.clone(), x.clone()
        few[:2], many[:4] = 2, 2
        self.assertRtolEqual(x, few.npu())
        self.assertRtolEqual(x.numpy() * 1e6, x.numpy() * 1.00001e6)
        for other in (many, x.half(), x[1:]):
            self.assertRaises(AssertionError, self.assertRtolEqual, x, other)

    def test_seed_and_frozen_state(self):
        self.assertEqual(torch.npu.initial_seed(), testcase.SEED)
        with common_utils.freeze_rng_state():
            inside = torch.rand(3, device="npu")
        self.assertEqual(inside, torch.rand(3, device="npu"))

    def test_skips(self):
        decorators = {
            common_utils.SupportedDevices(["Ascend910B"]): False,
            common_utils.SupportedDevices(["Ascend910A", "Ascend910_93"]): True,
            common_utils.SkipIfNotGteCANNVersion("8.5.RC1"): False,
            common_utils.SkipIfNotGteCANNVersion("9.0.0"): True,
            common_distributed.skipIfUnsupportMultiNPU(9): True,
        }
        for skip, skipped in decorators.items():
            self.assertIs(getattr(skip(lambda: None), "__unittest_skip__", False), skipped)
