"""The one switch that turns on the npu device and the vendor's import names.

foothill.pth calls install() as any interpreter starts, so this module imports next to nothing.
PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
import sys

from foothill._install import decision, layout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from importlib.metadata import Distribution, DistributionFinder
    from types import ModuleType

_TEST_HARNESS = "torch.testing._internal.common_utils"  # settles as it is imported which devices there are
_TRITON_ASCEND = ("triton.language.extra.cann", "triton.language.extra.ascend", "triton.backends.ascend")
_PLUGIN_NEEDS = ("vllm.triton_utils", "vllm_ascend")  # vLLM looks for Triton's driver before it loads the plugin
_PLUGIN_BUILDS = ("vllm_ascend.vllm_ascend_C", "vllm_ascend._build_info")  # which a checkout of it lacks


def _load_if_bound_to() -> None:
    """The vendor's tests import torch_npu after PyTorch's harness, and would all be skipped."""
    from foothill._install import lookahead

    if lookahead.packages().intersection(decision.NEED_THE_DEVICE) and decision.is_on():
        load()


def _is_for_a_command() -> bool:
    """Many programs have a `cli`. The vendor's is found only on the way to its commands, and after all others."""
    import traceback
    from importlib.machinery import PathFinder

    frames = traceback.walk_stack(sys._getframe())
    wanted = (frame.f_locals["name"] for frame, _ in frames if frame.f_code.co_name == "_find_and_load")
    is_wanted = any(name.split(".")[:2] == ["cli", "inference"] for name in wanted)
    return is_wanted and not decision.installed("cli") and not PathFinder.find_spec("cli")


class _VendorNames(decision.OwnFinder):
    """Serves the vendor's import names and package metadata, so that the wheel owns none of its files."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == _TEST_HARNESS and "torch_npu" not in sys.modules:
            _load_if_bound_to()
        if name in _TRITON_ASCEND and decision.is_on():
            load()
            return getattr(sys.modules.get(name), "__spec__", None)
        is_first = name in _PLUGIN_NEEDS and "torch_npu" not in sys.modules
        if is_first and decision.installed("vllm_ascend") and decision.is_on():
            from importlib.util import find_spec

            load()
            return find_spec(name)  # anew, for the hooks that have come with the device
        if name in _PLUGIN_BUILDS and decision.is_on():
            from importlib.machinery import PathFinder

            return PathFinder.find_spec(name, [os.path.join(layout.COMPAT, "_vllm_ascend")])
        served = name in decision.NEED_NO_DEVICE or (name in decision.NEED_THE_DEVICE and decision.is_on())
        served = served or (name == "cli" and _is_for_a_command())
        if not served or (decision.setting() != decision.FORCE and decision.installed(name)):
            return None
        from importlib.machinery import PathFinder

        return PathFinder.find_spec(name, [layout.COMPAT])

    def find_distributions(self, context: DistributionFinder.Context | None = None) -> list[Distribution]:
        # Only when asked by name: in a listing, pip would take it for an installed package.
        if (getattr(context, "name", None) or "").lower().replace("-", "_") != "torch_npu" or not decision.is_on():
            return []
        from foothill._install.metadata import TorchNpu

        return [TorchNpu()]


def install() -> None:
    if not decision.is_installed():
        sys.meta_path.insert(0, _VendorNames())
    if clock := os.environ.get(decision.CLOCK):
        from foothill._clock import hooks

        hooks.install(clock)
    if "_FOOTHILL_RANKS" in os.environ:  # implied.RANKS, without the import
        from foothill._processes import implied

        implied.take_place()
    if decision.is_asked_for():
        from foothill._hooks.after_import import after_import

        # Kernels are often defined before torch is imported.
        after_import("triton", lambda: None if "torch" in sys.modules else autoload())
    if decision.setting():
        decision.offer_programs(decision.is_asked_for() and decision.why_off() is None)


def force() -> None:
    """Turns the switch on in a process that is already running, and in its children."""
    os.environ[decision.VARIABLE] = decision.FORCE
    decision.settle(None)
    install()


def load() -> None:
    """Loads the device as a program would."""
    if not decision.is_on():
        raise ImportError(
            f"the npu device is off; `foothill doctor` says why, and {decision.VARIABLE}={decision.FORCE} turns it on"
        )
    __import__("torch_npu")


def msmodeling() -> None:
    """The vendor's command, in whose process the vendor's names come first."""
    sys.path.insert(0, layout.COMPAT)
    from cli.main import main

    main()


def autoload() -> None:
    """What `import torch` calls. It loads the device only if that was asked for, and never fails."""
    decision.join_run()
    if not (decision.is_asked_for() and decision.is_on()):
        return
    decision.loads_with_torch = True
    try:
        install()
        load()
    except Exception as error:
        decision.settle(False)
        decision.offer_programs(False)
        decision.report_failure(error)
        print(f"foothill: going on without the npu device: {error}", file=sys.stderr)
