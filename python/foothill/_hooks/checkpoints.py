"""Lets a run without values do without weights: on disk, and in the host's memory."""

import functools
import glob
import logging
import os
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree

from foothill._hooks.after_import import after_import
from foothill._install import owners
from foothill._processes import facts

_LARGE = 1 << 16  # elements
_WEIGHTS = ("*.safetensors", "pytorch_model*.bin", "*.gguf", "*.distcp")
_DRAWS = ((torch.Tensor, "normal_"), (torch.Tensor, "uniform_"), (torch.nn.init, "_no_grad_trunc_normal_"))


class _Drawing:
    """While it is skipped, a large matrix on the CPU is left as it was allocated, and so takes no memory."""

    def __init__(self, is_skipped: bool) -> None:
        self.is_skipped = is_skipped
        self._is_installed = False

    def install(self) -> None:
        if not self._is_installed:
            self._is_installed = True
            for owner, name in _DRAWS:
                setattr(owner, name, self._skipping(getattr(owner, name)))

    def _skipping(self, original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def draw(tensor: torch.Tensor, *arguments: Any, **keywords: Any) -> Any:
            is_skipped = self.is_skipped and tensor.is_cpu and tensor.numel() > _LARGE
            return tensor if is_skipped else original(tensor, *arguments, **keywords)

        return draw


def _needs_no_weights(name: object, subfolder: str, is_sizing: bool) -> bool:
    """A job that is being sized never loads or downloads them."""
    folder = os.path.join(str(name), subfolder or "")
    has_none = os.path.isdir(folder) and not any(glob.glob(each, root_dir=folder) for each in _WEIGHTS)
    return name is not None and (is_sizing or has_none)


def _build_from_config(drawing: _Drawing, is_sizing: bool) -> None:
    """transformers is handed a checkpoint that holds nothing, and so makes each weight itself."""
    utils = vars(sys.modules["transformers.modeling_utils"])
    model = utils["PreTrainedModel"]
    original, resolve = model.from_pretrained.__func__, utils.get("_get_resolved_checkpoint_files")

    def initialize_small_ones(self: Any, *arguments: Any, **keywords: Any) -> Any:
        """Under ZeRO 3 it gathers all that it initializes at once, which would be the run's peak."""
        for weight in self.parameters() if drawing.is_skipped else ():
            if getattr(weight, "ds_numel", weight.numel()) > _LARGE:
                weight._is_hf_initialized = True
        return initialize(self, *arguments, **keywords)

    initialize: Any = getattr(model, "_initialize_missing_keys", None)
    if initialize:
        model._initialize_missing_keys = initialize_small_ones

    @functools.wraps(original)
    def from_pretrained(cls: Any, pretrained_model_name_or_path: Any, *arguments: Any, **keywords: Any) -> Any:
        name = pretrained_model_name_or_path
        if resolve is None or not _needs_no_weights(name, keywords.get("subfolder", ""), is_sizing):
            return original(cls, name, *arguments, **keywords)
        from safetensors.torch import save

        facts.leave(facts.NOT_LOADED, *owners.users_line())
        drawing.install()
        logger = logging.getLogger("transformers")
        before = logger.level, drawing.is_skipped
        with tempfile.NamedTemporaryFile(suffix=".safetensors", buffering=0) as empty:
            empty.write(save({}, {"format": "pt"}))
            utils["_get_resolved_checkpoint_files"] = lambda *_, **__: ([empty.name], None)
            logger.setLevel(logging.ERROR)  # it would list each weight as missing
            drawing.is_skipped = True
            try:
                return original(cls, name, *arguments, **keywords)
            finally:
                utils["_get_resolved_checkpoint_files"], drawing.is_skipped = resolve, before[1]
                logger.setLevel(before[0])

    model.from_pretrained = classmethod(from_pretrained)


def _holds_weights(state: object) -> bool:
    def is_weight(leaf: object) -> bool:
        is_float = isinstance(leaf, torch.Tensor) and leaf.is_floating_point()
        return isinstance(leaf, torch.nn.Module) or (is_float and leaf.numel() > _LARGE)  # type: ignore[attr-defined]

    return any(map(is_weight, _pytree.tree_leaves(state)))


def _save_nothing(module: str, name: str, is_left_out: Callable[[object], bool]) -> None:
    original = getattr(sys.modules[module], name)

    @functools.wraps(original)
    def save(*arguments: Any, **keywords: Any) -> Any:
        if not is_left_out((arguments, keywords)):
            return original(*arguments, **keywords)
        return facts.leave(facts.NOT_SAVED, *owners.users_line())

    setattr(sys.modules[module], name, save)


def install(is_sizing: bool) -> None:
    drawing = _Drawing(is_sizing)
    after_import("transformers.modeling_utils", lambda: _build_from_config(drawing, is_sizing))
    if not is_sizing:
        return
    drawing.install()
    _save_nothing("torch", "save", _holds_weights)
    for module, name in (
        ("safetensors.torch", "save_file"),
        ("torch.distributed.checkpoint.state_dict_saver", "_save_state_dict"),
        ("torch.distributed.fsdp.fully_sharded_data_parallel", "_optim_state_dict"),  # it needs every rank's part
    ):
        after_import(module, functools.partial(_save_nothing, module, name, lambda _: True))
