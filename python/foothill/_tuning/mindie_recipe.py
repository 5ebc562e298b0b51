"""The keys that MindIE demands of a config.json, and that no setting decides."""

import re
from typing import Any

from foothill._llm.config import Model
from foothill._serving.readers.mindie_config import MODEL, SCHEDULE, get, put

_HTTPS = "ServerConfig.httpsEnabled"
# It answers on loopback, so it needs no certificates.
_FIXED: dict[str, dict[str, Any]] = {
    "": {"Version": "1.0.0", _HTTPS: False},
    "ServerConfig.": {"ipAddress": "127.0.0.1", "port": 1025, "allowAllZeroIpListening": False}
    | {"managementIpAddress": "127.0.0.2", "managementPort": 1026, "metricsPort": 1027}
    | {"inferMode": "standard", "interCommPort": 1121, "interCommTLSEnabled": False, "distDPServerEnabled": False}
    | {"openAiSupport": "vllm", "fullTextEnabled": False, "tokenTimeout": 600, "e2eTimeout": 600},
    "BackendConfig.": {"backendName": "mindieservice_llm_engine", "tokenizerProcessNumber": 8}
    | {"multiNodesInferPort": 1120, "interNodeTLSEnabled": False, "ModelDeployConfig.truncation": False},
    MODEL: {"modelInstanceType": "Standard", "backendType": "atb"},
    SCHEDULE: {"templateName": "Standard_LLM", "prefillPolicyType": 0, "decodePolicyType": 0},
}


def make_whole(config: dict[str, Any], model: Model) -> None:
    """A file that MindIE would take already is left as it is."""
    if get(config, _HTTPS) is not None:
        return
    values = {part + key: value for part, table in _FIXED.items() for key, value in table.items()}
    values[MODEL + "modelName"] = re.sub(r"[^\w.-]", "_", model.name.rpartition("/")[2], flags=re.ASCII)
    values[MODEL + "trustRemoteCode"] = "auto_map" in model.config
    for path, value in values.items():
        if get(config, path) is None:
            put(config, path, value)
