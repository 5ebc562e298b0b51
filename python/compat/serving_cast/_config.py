"""The two YAML files, as the settings of a server and its load."""

import dataclasses
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import pydantic

from foothill._io import yaml_files
from foothill._io.errors import InputError
from foothill._serving import fields
from tensor_cast._commands.options import ATTENTION_ACTIONS, LINEAR_ACTIONS

_MOST_BYTES = 1 << 20
_LEAST_BUDGET = 512  # tokens, with which to compute a preempted request again
_AT_ONCE = 1e18  # bytes a second
# They trade the accuracy of the vendor's simulator for its speed.
_WITHOUT_EFFECT = {"allow_graph_break", "enable_multi_process", "num_processes", "predict_steps"}
_WITHOUT_EFFECT |= {"enable_interpolate", "interpolation_seed"}
_NOT_MODELLED = {"quantize_lmhead", "quantize_non_expert_linear_action", "mxfp4_group_size"}
_NOT_MODELLED |= {"dump_input_shapes", "chrome_trace"}

_Size = fields.Devices | None
_Bandwidth = Annotated[float, pydantic.Field(ge=1e3, le=_AT_ONCE)]
_Efficiency = Annotated[float, pydantic.Field(ge=1e-3, le=1)]
_Tokens = Annotated[int, pydantic.Field(ge=1, le=1 << 22)]
_Upper = pydantic.BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value)


class _Table(pydantic.BaseModel, extra="allow", protected_namespaces=()):
    @pydantic.model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            raise ValueError("it must have keys with values")
        return {str(key): value for key, value in data.items() if value is not None}

    def other_keys(self, path: str = "") -> Iterator[str]:
        """Those that nothing reads, here and below."""
        yield from (path + key for key in self.model_extra or {})
        for name, value in self:
            places = enumerate(value, 1) if isinstance(value, list) else [(0, value)]
            for number, each in places:
                if isinstance(each, _Table):
                    yield from each.other_keys(f"{path}{name}.{number}." if number else f"{path}{name}.")


class _Parallel(_Table):
    world_size: _Size = None
    tp_size: fields.Devices = 1
    dp_size: _Size = None
    pp_size: fields.Devices = 1
    ep_size: fields.Devices = 1
    dcp_size: _Size = None
    o_proj_tp_size: _Size = None
    o_proj_dp_size: _Size = None
    mlp_tp_size: _Size = None
    mlp_dp_size: _Size = None
    lmhead_tp_size: _Size = None
    lmhead_dp_size: _Size = None
    moe_tp_size: _Size = None
    moe_dp_size: _Size = None


class _Communication(_Table):
    host2device_bandwidth: _Bandwidth = 1e10
    host2device_rate: _Efficiency = pydantic.Field(
        default=0.5, validation_alias=pydantic.AliasChoices("host2device_rate", "host2device_bandwidth_rate")
    )
    device2device_bandwidth: _Bandwidth = 4e9
    device2device_rate: _Efficiency = pydantic.Field(
        default=0.5, validation_alias=pydantic.AliasChoices("device2device_rate", "device2device_bandwidth_rate")
    )


class InstanceGroup(_Table):
    num_instances: fields.Devices
    num_devices_per_instance: fields.Devices
    device_type: str = "TEST_DEVICE"
    pd_role: Literal["both", "prefill", "decode"]
    parallel_config: _Parallel = _Parallel()
    communication_config: _Communication = _Communication()

    @property
    def devices(self) -> int:
        return self.parallel_config.world_size or self.num_devices_per_instance

    @property
    def dp(self) -> int:
        sizes = self.parallel_config
        return sizes.dp_size or max(1, self.devices // (sizes.tp_size * sizes.pp_size))

    @pydantic.model_validator(mode="after")
    def _check(self) -> "InstanceGroup":
        tp, pp = self.parallel_config.tp_size, self.parallel_config.pp_size
        if tp * self.dp * pp != self.devices:
            stages = f" x pp_size {pp}" * (pp > 1)
            raise ValueError(f"tp_size {tp} x dp_size {self.dp}{stages} must be the {self.devices} of an instance")
        return self

    def not_modelled(self, has_experts: bool) -> Iterator[str]:
        """The sizes that say something else than is simulated."""
        sizes, stage = self.parallel_config, self.parallel_config.tp_size * self.dp
        taken = {f"{layer}_tp_size": sizes.tp_size for layer in ("o_proj", "mlp", "lmhead")}
        taken |= {f"{layer}_dp_size": self.dp for layer in ("o_proj", "mlp", "lmhead")}
        taken |= {"moe_tp_size": stage // sizes.ep_size, "moe_dp_size": 1} if has_experts else {"ep_size": 1}
        for name, size in taken.items():
            if (asked := getattr(sizes, name)) not in (None, size):
                yield f"{name} {asked} (taken as {size})"
        if self.devices != self.num_devices_per_instance:
            yield f"num_devices_per_instance {self.num_devices_per_instance} (taken as world_size, {self.devices})"


class _Instances(_Table):
    instance_groups: list[InstanceGroup] = pydantic.Field(min_length=1, max_length=256)


class _Model(_Table):
    name: str = pydantic.Field(pattern=r"^[^\x00]+$")
    quantize_linear_action: Annotated[Literal[tuple(LINEAR_ACTIONS)], _Upper] = "W8A8_DYNAMIC"  # type: ignore[valid-type]
    quantize_attention_action: Annotated[Literal[tuple(ATTENTION_ACTIONS)], _Upper] = "DISABLED"  # type: ignore[valid-type]
    num_mtp_tokens: Annotated[int, pydantic.Field(ge=0, le=64)] = 0
    mtp_acceptance_rates: list[fields.Share] | None = pydantic.Field(
        default=None, validation_alias=pydantic.AliasChoices("mtp_acceptance_rates", "mtp_acceptance_rate")
    )
    do_compile: bool = False
    enable_preprocessing_modeling: bool = True
    enable_kv_transfer_modeling: bool = False


class _Load(_Table):
    load_gen_type: Literal["fixed_length"] = "fixed_length"
    num_requests: fields.Requests
    num_input_tokens: _Tokens
    num_output_tokens: _Tokens
    request_rate: Annotated[float, pydantic.Field(ge=0)]


class _Serving(_Table):
    max_concurrency: fields.Requests = 100
    block_size: Annotated[int, pydantic.Field(ge=1, le=1 << 16)] = 128
    max_tokens_budget: fields.Count = 8192


class _Common(_Table):
    model: _Model = pydantic.Field(alias="model_config")  # which is a name of pydantic's
    load_gen: _Load
    serving_config: _Serving = _Serving()


@dataclasses.dataclass
class Config:
    instance_path: str
    common_path: str

    def __post_init__(self) -> None:
        self._instances, self._common = (
            yaml_files.read_as(_Instances, self.instance_path, _MOST_BYTES),
            yaml_files.read_as(_Common, self.common_path, _MOST_BYTES),
        )
        self.groups, self.model = self._instances.instance_groups, self._common.model
        if (roles := {group.pd_role for group in self.groups}) not in ({"both"}, {"prefill", "decode"}):
            problem = f"the groups must all be 'both', or be 'prefill' and 'decode', and are {sorted(roles)}"
            raise InputError(f"{self.instance_path}: pd_role: {problem}")

    def load(self) -> dict[str, Any]:
        load = self._common.load_gen
        return {
            "requests": load.num_requests,
            "input_len": load.num_input_tokens,
            "output_len": load.num_output_tokens,
            "concurrency": self._common.serving_config.max_concurrency,
            **({"rate": load.request_rate, "arrival": "constant"} if load.request_rate else {}),
        }

    def settings(self, group: InstanceGroup, has_experts: bool) -> dict[str, Any]:
        model, load, serving = self.model, self._common.load_gen, self._common.serving_config
        sizes, links = group.parallel_config, group.communication_config
        transfer = links.device2device_bandwidth * links.device2device_rate
        upload = links.host2device_bandwidth * links.host2device_rate
        budget = serving.max_tokens_budget
        if group.pd_role == "decode":  # memory is kept back for a step of the whole budget, which it never has
            budget = min(budget, max(serving.max_concurrency * (1 + model.num_mtp_tokens), _LEAST_BUDGET))
        return {
            "role": None if group.pd_role == "both" else group.pd_role,
            "replicas": group.num_instances,
            "tp": sizes.tp_size,
            "dp": group.dp,
            "pp": sizes.pp_size,
            "ep": sizes.ep_size if has_experts else 1,
            "dcp": sizes.dcp_size,
            "quant": LINEAR_ACTIONS[model.quantize_linear_action],
            "kv_quant": ATTENTION_ACTIONS[model.quantize_attention_action],
            "draft_tokens": model.num_mtp_tokens,
            "acceptance": model.mtp_acceptance_rates,
            "text_only": True,
            "max_model_len": load.num_input_tokens + load.num_output_tokens,
            "max_num_seqs": min(serving.max_concurrency, budget),
            "max_num_batched_tokens": budget,
            "block_size": serving.block_size,
            "kv_transfer_bytes_per_second": transfer if model.enable_kv_transfer_modeling else _AT_ONCE,
            "upload_bytes_per_second": upload if model.enable_preprocessing_modeling else None,
        }

    def notes(self, has_experts: bool) -> Iterator[str]:
        for number, group in enumerate(self.groups, 1):
            if sizes := ", ".join(group.not_modelled(has_experts)):
                yield f"{self.instance_path}: instance_groups.{number}: not modelled: {sizes}"
        for path, file in ((self.instance_path, self._instances), (self.common_path, self._common)):
            kinds: dict[str, list[str]] = {}
            for key in file.other_keys():
                name = key.removeprefix("model.")
                kind = "unknown, and not used"
                kind = "not modelled" if name in _NOT_MODELLED else kind
                kind = "only for the vendor's own simulator" if name in _WITHOUT_EFFECT else kind
                kinds.setdefault(kind, []).append(key if name == key else f"model_config.{name}")
            yield from (f"{path}: {kind}: {', '.join(keys)}" for kind, keys in kinds.items())
        if not self.model.do_compile:
            yield "do_compile is off, but foothill's steps are always fused"
        if self.groups[0].pd_role != "both" and not self.model.enable_kv_transfer_modeling:
            yield "enable_kv_transfer_modeling is off, so a KV cache moves at once, whatever device2device_bandwidth is"
