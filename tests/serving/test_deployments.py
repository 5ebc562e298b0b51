"""Deployments of several commands, and the files that hold commands."""

import json

import pytest

from foothill._io.errors import InputError
from foothill._serving.readers.launch_script import read_command
from foothill._serving.settings import make_settings
from mutation import survives

SIZES = {"prefill": {"dp_size": 2, "tp_size": 8}, "decode": {"dp_size": 32, "tp_size": 1}}
COMPOSE = """
x-shared: &shared
  image: quay.io/ascend/vllm-ascend
services:
  chat:
    <<: *shared
    environment: [SEQS=24]
    deploy: {replicas: 2}
    entrypoint: vllm serve
    command: [m, -tp, 2, --max-num-seqs, "${SEQS}", -cc, '{"cudagraph_mode": "FULL"}']
  proxy:
    image: nginx
    command: [nginx, --quiet]
"""
KUBERNETES = """
apiVersion: apps/v1
kind: Deployment
spec:
  replicas: 2
  template:
    spec:
      containers:
        - env: [{name: TP, value: "2"}]
          command: COMMAND
---
kind: Service
"""
LOG = """\
(APIServer pid=7) INFO 01-05 09:00:01 [utils.py:9] vLLM server version 0.23.0, serving model m
(APIServer pid=7) INFO 01-05 09:00:01 [utils.py:9] non-default args: {'model_tag': 'm', 'model': 'm', \
'tensor_parallel_size': 2, 'enable_prefix_caching': False, 'served_model_name': ['a', 'b'], \
'kv_transfer_config': KVTransferConfig(kv_connector='Pool', kv_role='kv_both', kv_rank=None), \
'compilation_config': {'mode': None, 'cudagraph_mode': <CUDAGraphMode.FULL_DECODE_ONLY: (2, 0)>, 'backend': 'x'}}
(APIServer pid=7) INFO 01-05 09:00:09 [model.py:5] It's loading (slowly
"""
TESTS = """
_command: &command [--tensor-parallel-size, "2", --port, $PORT]
test_cases:
  - {name: a, model: m, server_cmd: *command, server_cmd_extra: ["--enforce-eager "]}
  - {name: b, model: m, server_cmd: *command}
"""
NODES = """
model: m
config:
  - {node_index: 0, dp_size: 4, dp_rank_start: 0, tp_size: 8}
  - {node_index: 1, dp_size: 4, dp_rank_start: 2, tp_size: 8}
templates:
  - node_index: 0
    server_cmd_template: &words [--data-parallel-size, $DP_SIZE, --data-parallel-rank, $DP_RANK, -tp, $TP_SIZE]
  - {node_index: 1, server_cmd_template: *words}
"""
PAGE = """
## Two nodes (it's easy)

1. On both:

   ```{code-block} bash
      :substitutions:
   export TP=8
   ```

```python
print("unrelated")
```

```shell
vllm serve m -tp $TP -dp 2
```

```shell
vllm serve m -tp $TP -dp 2 --headless
```

## One node

```shell
vllm serve m -tp 4
```
"""


def side(role, options="-dp $3 --data-parallel-rank $4 -tp $7", port=1, sizes=SIZES, connector="MooncakeConnectorV1"):
    transfer = {"kv_connector": connector, "kv_role": f"kv_{role}", "kv_port": port, "kv_connector_extra_config": sizes}
    return f"vllm serve m {options} --kv-transfer-config '{json.dumps(transfer)}'\n"


def launch(dp, tp, start=0, address="x"):
    return f"python launch_online_dp.py --dp-size {dp} --tp-size {tp} --dp-rank-start {start} --dp-address {address}\n"


BARE = side("producer", sizes={}) + side("consumer", sizes={})
DEFAULTED = "TP=${TP:-%d}\n"


@pytest.mark.parametrize(
    ("script", "layout"),
    [
        (side("producer") + side("consumer"), "prefill tp8 dp2 + decode tp1 dp32"),
        (side("producer", sizes={}) + side("consumer"), "prefill tp8 dp2 + decode tp1 dp32"),
        (side("producer") + side("producer", port=2) + side("consumer") * 2, "prefill 2 x tp8 dp2 + decode tp1 dp32"),
        (
            side("producer") + side("consumer") + launch(32, 1) + launch(32, 1, 16) + launch(2, 8) * 3,
            "prefill 3 x tp8 dp2 + decode tp1 dp32",
        ),
        (BARE + launch(2, 4) * 2 + launch(8, 1) + launch(8, 1, 4), "prefill 2 x tp4 dp2 + decode tp1 dp8"),
        (BARE + launch(2, 4, 0, "$p0_ip") + launch(2, 4, 0, "$d0_ip") * 2, "prefill tp4 dp2 + decode 2 x tp4 dp2"),
        (
            side("producer", "-tp 4", sizes={}) + side("consumer", sizes={}) + launch(8, 2),
            "prefill tp4 + decode tp2 dp8",
        ),
        (
            DEFAULTED % 8 + side("producer", "-tp $TP") + DEFAULTED % 2 + side("consumer", "-tp $TP"),
            "prefill tp8 + decode tp2",
        ),
        ("vllm serve m -dp $3 -dpn $4 -tp $7 -pp $9\n" + launch(4, 2) + launch(4, 2, 2), "tp2 dp4"),
        ("for r in 0 1 2 3; do vllm serve m -dp 4 --data-parallel-rank $r & done", "tp1 dp4"),
        ("vllm serve m -dp 4 -dpl 2\nvllm serve m -dp 4 -dpl 2 -dpr $START", "tp1 dp4"),
        ("vllm serve m -tp 16 -n 2 -r 0\nvllm serve m -tp 16 -n 2 -r 1", "tp16"),
        ("ray start --head\nvllm serve m -tp 8 -pp 2 --distributed-executor-backend ray", "tp8 pp2"),
        ("export VLLM_DP_SIZE=2\nVLLM_DP_RANK=0 vllm serve m\nVLLM_DP_RANK=1 vllm serve m", "tp1 dp2"),
        (side("both", "-tp 2") * 2, "2 x tp2"),
    ],
    ids=lambda each: "" if "vllm" in each else each,
)
def test_nodes_ranks_and_instances(script, layout):
    assert make_settings(read_command(script).values).layout_label() == layout


def test_a_multi_connector_has_the_sizes_within():
    inner = {"connectors": [{"kv_connector": "MooncakeLayerwiseConnector", "kv_connector_extra_config": SIZES}]}
    given = read_command("".join(side(role, sizes=inner, connector="Multi") for role in ("producer", "consumer")))
    settings = make_settings(given.values)
    assert (settings.cards, settings.kv_transfer, given.prefill.transfer["kv_role"]) == (48, "push", "kv_producer")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (side("producer") + side("consumer") * 2, "2 decode commands are not known, and they are taken for 1 instance"),
        ("vllm serve m -dp $3 -tp $4", "--tensor-parallel-size is $4, which nothing sets, and is taken for 1"),
        ("vllm serve m --max-num-seqs 4\nvllm serve m --max-num-seqs 8", "differ in max_num_seqs"),
        (TESTS, "2 test cases, and the first is read"),
        (PAGE, "another starts on line 26"),
    ],
    ids=range(5),
)
def test_a_guess_is_named(text, words):
    assert words in " ".join(read_command(text).notes)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (COMPOSE, {"tp": 2, "replicas": 2, "max_num_seqs": 24, "graph_mode": "full"}),
        (KUBERNETES.replace("COMMAND", "[vllm, serve]\n          args: [m, -tp, $(TP)]"), {"tp": 2, "replicas": 2}),
        (KUBERNETES.replace("COMMAND", "[sh, -c, 'N=$TP; vllm serve m -tp $N']"), {"tp": 2, "replicas": 2}),
        (f"cat <<EOF | kubectl apply -f -{KUBERNETES.replace('COMMAND', '[vllm, serve, m]')}EOF", {"replicas": 2}),
        (LOG * 2, {"tp": 2, "prefix_cache": False, "graph_mode": "full_decode_only", "engine_version": "0.23.0"}),
        (TESTS, {"tp": 2, "graph_mode": "none"}),
        (NODES, {"tp": 8, "dp": 4}),
        ("- envs:\n    <<: *elsewhere\n  server_cmd: >\n    vllm serve m\n      -tp 2\n", {"tp": 2}),
        ("model: m\ntensor_parallel_size: 2\nenable-prefix-caching: false\n", {"tp": 2, "prefix_cache": False}),
        ('["vllm", "serve", "m", "-tp", "2"]', {"tp": 2}),
        (PAGE.replace("\n", "\r\n"), {"tp": 8, "dp": 2}),
    ],
    ids=range(11),
)
def test_files_that_hold_a_command(text, values):
    given = read_command(text)
    assert (given.model, make_settings(given.values)) == ("m", make_settings(values))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (BARE, "--data-parallel-size needs a number"),
        (LOG[:300], "line 2: its `non-default args` are cut off"),
        (COMPOSE.replace("[SEQS=24]", "[SEQS=24"), "line 8: not YAML"),
        ("a: &a [*a]", "aliases repeat too much"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "repeat too much"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_named(text, words):
    with pytest.raises(InputError, match=words):
        read_command(text)


@pytest.mark.parametrize("text", [COMPOSE, LOG, NODES, PAGE, side("producer") + BARE + launch(2, 8)], ids=range(5))
def test_a_damaged_file_is_read_or_refused(tmp_path, text):
    (path := tmp_path / "file").write_text(text)
    survives(path, lambda: read_command(path.read_text(errors="replace")), 60)
