import hashlib
import http.server
import json
import socket
import threading
import urllib.parse

import pytest
from huggingface_hub import constants

from foothill import InputError, estimate
from foothill._llm import hubs
from foothill._llm.config import Served, read_model
from foothill._serving.readers.launch_script import read_command
from support import ROOT

CONFIG = json.loads((ROOT / "examples/models/qwen3-32b/config.json").read_text())
DESCRIPTION = {"model.layers.0.mlp.up_proj.weight": "W8A8", "kv_cache_type": "C8"}
REVISIONS = {
    "main": {"config.json": CONFIG},
    "v2": {"config.json": CONFIG | {"num_hidden_layers": 2}, "quant_model_description.json": DESCRIPTION},
}
COMMITS = {"main": "a" * 40, "v2": "b" * 40}


class Hub(http.server.BaseHTTPRequestHandler):
    """Hugging Face and ModelScope, with the models org/open, org/video and org/gated."""

    def do_GET(self):
        address = urllib.parse.urlsplit(self.path)
        if address.path.startswith("/api/v1/models/"):
            asked = dict(urllib.parse.parse_qsl(address.query))
            model, revision, file = address.path.split("/")[5], asked["Revision"], asked["FilePath"]
        else:
            model, _, revision, file = (*address.path.split("/", 5), "", "", "", "")[2:6]
        revision = {"master": "main", **{commit: name for name, commit in COMMITS.items()}}.get(revision, revision)
        if model == "video":
            found = ROOT / "examples/models/wan2.1-14b" / file
            if not found.is_file():
                return self.answer(404, {"X-Error-Code": "EntryNotFound"})
            return self.send_file(found.read_bytes(), revision)
        if model != "open":
            return self.answer(401, {"X-Error-Code": "GatedRepo" if model == "gated" else "RepoNotFound"})
        if revision not in REVISIONS:
            return self.answer(404, {"X-Error-Code": "RevisionNotFound"})
        if file not in REVISIONS[revision]:
            return self.answer(404, {"X-Error-Code": "EntryNotFound"})
        self.send_file(json.dumps(REVISIONS[revision][file]).encode(), revision)

    def send_file(self, body, revision):
        self.answer(200, {"ETag": hashlib.sha1(body).hexdigest(), "X-Repo-Commit": COMMITS[revision]}, body)

    do_HEAD = do_GET

    def answer(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def point_at(tmp_path, monkeypatch):
    """Hugging Face's client reads its environment only once, so its constants are set."""

    def point_at(port):
        address = f"http://127.0.0.1:{port}"
        monkeypatch.setenv("MODELSCOPE_DOMAIN", address)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )

    for name in ("HF_HUB_CACHE", "HF_ASSETS_CACHE"):
        monkeypatch.setattr(constants, name, str(tmp_path / name))
    for name, value in {"OFFLINE": False, "DISABLE_IMPLICIT_TOKEN": True, "DISABLE_TELEMETRY": True}.items():
        monkeypatch.setattr(constants, f"HF_HUB_{name}", value)
    monkeypatch.setenv("MODELSCOPE_CACHE", str(tmp_path))
    monkeypatch.setenv("VLLM_USE_MODELSCOPE", "0")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return point_at


@pytest.fixture(autouse=True)
def hub(point_at):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        point_at(server.server_port)
        yield
        server.shutdown()


@pytest.mark.parametrize("modelscope", ["0", "1"])
def test_an_id_may_be_a_pipelines(monkeypatch, modelscope):
    monkeypatch.setenv("VLLM_USE_MODELSCOPE", modelscope)
    assert [estimate("org/video")["family"] for _ in range(2)] == ["Wan", "Wan"]


@pytest.mark.parametrize(("modelscope", "remedy"), [("0", "HF_ENDPOINT"), ("True", "MODELSCOPE_DOMAIN")])
def test_a_revision_comes_with_its_description_and_outlasts_the_hub(point_at, monkeypatch, modelscope, remedy):
    def read(revision):
        model = read_model("org/open", Served("org/open", revision))
        return model.architecture.layers, model.quant, model.kv_quant

    monkeypatch.setenv("VLLM_USE_MODELSCOPE", modelscope)
    assert [read(None), read("v2")] == [(64, "bf16", None), (2, "w8a8", "int8")]
    with socket.create_server(("127.0.0.1", 0)) as mute:
        point_at(mute.getsockname()[1])
        monkeypatch.setattr(hubs, "PATIENCE_SECONDS", 0.1)
        assert read("v2") == (2, "w8a8", "int8")
        with pytest.raises(InputError, match=remedy):
            read_model("org/other")


@pytest.mark.parametrize(
    ("modelscope", "model", "revision", "named"),
    [
        ("0", "org/gated", None, "is gated.*HF_TOKEN"),
        ("0", "org/absent", None, "no such model.*HF_TOKEN"),
        ("0", "org/open", "v3", "no revision v3"),
        ("1", "org/open", "v3", "ModelScope has no .* revision v3"),
    ],
)
def test_a_refusal_gives_its_cause(monkeypatch, modelscope, model, revision, named):
    monkeypatch.setenv("VLLM_USE_MODELSCOPE", modelscope)
    with pytest.raises(InputError, match=named):
        read_model(model, Served(revision=revision))


def test_a_pasted_script_chooses_the_hub():
    served = read_command("export VLLM_USE_MODELSCOPE=True\nvllm serve org/open --revision v3").served
    with pytest.raises(InputError, match="ModelScope has no"):
        read_model("org/open", served)


@pytest.mark.parametrize("folder", ["models/org/Qwen3.1", "models/org/Qwen3___1", "org/Qwen3.1"])
def test_the_cache_of_modelscope_is_searched(tmp_path, folder):
    (tmp_path / folder).mkdir(parents=True)
    for name, data in REVISIONS["v2"].items():
        (tmp_path / folder / name).write_text(json.dumps(data))
    assert read_model("org/Qwen3.1").architecture.layers == 2
    assert read_model("org/open", Served("org/Qwen3.1")).kv_quant == "int8"
