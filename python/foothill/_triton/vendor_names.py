"""The modules and names that Triton-Ascend has and Triton lacks. They are added in memory, and no file is changed."""

import dataclasses
import functools
import importlib
import sys
from collections.abc import Callable, Iterable, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import triton

from foothill._device import machine
from foothill._install import decision
from foothill._triton import driver
from foothill._triton.language.table import LIBDEVICE
from foothill._triton.options import OPTIONS

# In 3.2.0 these are tl.NAME, and later they are in the extension.
_EXTENSIONS = (
    "extract_slice insert_slice get_element parallel compile_hint multibuffer sort flip cast scope "
    "atan2 isfinited finitef"
)
_UNSUPPORTED = (
    "sync_block_all sync_block_set sync_block_wait sub_vec_id sub_vec_num fixpipe copy copy_from_ub_to_l1 custom "
    "index_select index_select_simd index_put gather_out_to_ub scatter_ub_to_out dot_scaled"
)
# Some release of Triton from 3.2 to 3.9 lacks each of these.
_LANGUAGE = (
    "tanh gather topk advance make_block_ptr make_tensor_descriptor load_tensor_descriptor store_tensor_descriptor"
)
_MATHS = (
    "abs acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh cyl_bessel_i0 div_rn div_rz erf erfc "
    "erfinv exp exp10 exp2 expm1 fast_dividef fast_expf fast_logf fast_log2f fast_powf fast_tanhf fdiv finitef flip "
    "float_as_int float_as_uint floor fma fmod gamma hypot ilogb int_as_float isfinited isinf isnan ldexp lgamma "
    "llrint llround log log10 log1p log2 logb nearbyint nextafter pow reciprocal relu rint round rsqrt scalbn signbit "
    "sin sinh sqrt sqrt_rn tan tanh tgamma trunc uint_as_float umulhi"
)


class _Loader:
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _modules[spec.name]

    def exec_module(self, module: ModuleType) -> None:
        pass


_modules: dict[str, ModuleType] = {}


def _add(name: str, members: Mapping[str, object]) -> None:
    """To the module, which is made if there is none. What it has already stays."""
    parent, _, own = name.rpartition(".")
    if parent and parent not in sys.modules:
        _add(parent, {})
    if name not in sys.modules:
        module = sys.modules[name] = _modules[name] = ModuleType(name)
        module.__spec__ = ModuleSpec(name, _Loader(), is_package=True)  # type: ignore[arg-type]
        module.__path__ = []
        if parent:
            setattr(sys.modules[parent], own, module)
    for key, value in members.items():
        vars(sys.modules[name]).setdefault(key, value)


def _word(module: str, name: str) -> Callable[..., None]:
    def word(*args: object, **kwargs: object) -> None:
        raise ValueError(f"{name} can be used only inside a function with @triton.jit")

    word.__module__, word.__name__, word.__qualname__ = module, name, name
    word.__triton_builtin__ = True  # type: ignore[attr-defined]
    return word


def _add_words(module: str, names: Iterable[str]) -> None:
    _add(module, {name: _word(module, name) for name in names})


class MLIRCompilationError(triton.TritonError):
    __module__ = "triton.compiler.errors"

    def __init__(self, stage_name: str, message: str = "") -> None:
        super().__init__(stage_name, message)
        self.stage_name = stage_name
        self.message = f"[{stage_name}] encounters error:\n{message}"

    def __str__(self) -> str:
        return self.message


class Backend:
    """What Triton's list of backends has for the compiler."""

    def __init__(self, target: Any) -> None:
        self.target = target

    @staticmethod
    def supports_target(target: Any) -> bool:
        return bool(target.backend == "npu")

    def __getattr__(self, name: str) -> Any:
        raise NotImplementedError(
            f"foothill does not support triton.compile, which needs the backend's {name}; launch the kernel"
        )

    def hash(self) -> str:
        return f"foothill-{self.target.arch}"


def _soc_spec(key: str) -> Any:
    chip: Any = machine.settings.chip
    specs = {"UB_SIZE": chip.unified_buffer_bytes, "CORE_NUM": chip.cube_cores, "SOC_VERSION": chip.name}
    if key not in specs:
        raise NotImplementedError(f"foothill does not support get_soc_spec({key!r}); it has {', '.join(specs)}")
    return specs[key]


def _autotune(upstream: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(upstream)
    def autotune(
        configs: Any,
        key: Any,
        *args: Any,
        hints: Any = None,
        auto_prof_dir: Any = None,
        auto_profile_dir: Any = None,
        **kwargs: Any,
    ) -> Any:
        return upstream(configs, list(key.values()) if isinstance(key, dict) else key, *args, **kwargs)

    return autotune


def install() -> None:
    maths = [*_MATHS.split(), *LIBDEVICE]
    extensions = f"{_EXTENSIONS} {_UNSUPPORTED}".split()
    _add_words("triton.language", [*extensions, *_LANGUAGE.split()])
    _add_words("triton.language.math", _MATHS.split())
    importlib.import_module("triton.language.extra")
    _add_words("triton.language.extra.cann.extension", [*extensions, "debug_barrier"])
    _add_words("triton.language.extra.cann.libdevice", maths)
    _add_words("triton.language.extra.ascend.libdevice", [*maths, *_UNSUPPORTED.split()])
    _add_words("triton.extension.buffer.language", ["alloc", "subview", "to_buffer", "to_tensor_of_buffer"])
    _add("triton.language", {"tensor_descriptor": type("tensor_descriptor", (), {})})

    options = dataclasses.make_dataclass("NPUOptions", [(name, Any, None) for name in sorted(OPTIONS)], frozen=True)
    triton.autotune = _autotune(triton.autotune)
    is_950 = machine.settings.chip.has_small_floats
    importlib.import_module("triton.tools")
    _add("triton.tools.get_ascend_devices", {"is_compile_on_910_95": is_950})
    _add("triton.backends.ascend.compiler", {"NPUOptions": options, "AscendBackend": Backend})
    _add("triton.backends.ascend.driver", {"NPUDriver": driver.Driver, "NPUUtils": driver.Utilities})
    _add("triton.backends.ascend.utils", {"is_compile_on_910_95": lambda arch=None: is_950})
    _add("triton.backends.ascend.runtime", {"autotune": triton.autotune})
    _add("triton.backends.ascend.testing", {"do_bench_npu": driver.do_bench_npu})
    _add("triton.testing", {"do_bench_npu": driver.do_bench_npu})
    _add("triton.runtime.libentry", {"libentry": lambda: lambda kernel: kernel})
    _add("triton.compiler.errors", {"MLIRCompilationError": MLIRCompilationError})
    for package in ("tbe", "asc_op_compile_base"):
        if not decision.installed(package):
            _add(
                f"{package}.common.platform",
                {"get_soc_spec": _soc_spec, "set_current_compile_soc_info": lambda *names: None},
            )
