"""What Optuna's own tools see of a study, and the errors of --study and --ray."""

import socket
import sys
from unittest import mock

import optuna
import pytest

from foothill._io.errors import InputError
from foothill._tuning import cluster
from foothill._tuning.study import Study
from foothill._tuning.tuning import tune
from serving.common import QWEN

QUESTION = {"cards": 4, "input_len": 9, "output_len": 2, "requests": 4, "concurrency": 2, "jobs": 1}


def test_trials_have_parameters_to_plot(tmp_path):
    path = tmp_path / "study.db"
    for modes in (["none", "piecewise"], ["none", "full_decode_only", "piecewise"]):
        tune(QWEN, **QUESTION, trials=6, vary={"max_num_seqs": [1, 4], "graph_mode": modes}, study=str(path))
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{path}")
    for trial in study.trials:
        for name in ("tp", "max_num_seqs"):
            assert f'"{name}": {trial.params[name]}' in trial.user_attrs["settings"]
    assert {trial.params.get("graph_mode") for trial in study.trials} >= {"none", "piecewise"}


@pytest.mark.parametrize("password", ["hunter", "hun@ter/2:xyz", "hun%40ter"])
def test_no_error_has_the_password_of_a_study(password):
    with pytest.raises(InputError, match="--study") as raised:
        Study(f"nodriver://me:{password}@127.0.0.1/trials", "question")
    assert not any(piece in str(raised.value) for piece in ("hun", "xyz"))


@pytest.mark.parametrize(
    ("failure", "release", "words"),
    [
        (RuntimeError("Version mismatch: The cluster was started with:\n    Ray: 2.9.0"), None, "2.9.0; use the"),
        (ConnectionError("ray client connection timeout"), None, "connection timeout"),
        (None, "0.0.1", "the node first has foothill 0.0.1"),
        (None, None, "the node first has no foothill"),
    ],
)
def test_a_cluster_that_cannot_do_the_work_is_refused(failure, release, words):
    ray = mock.Mock(**{"is_initialized.return_value": False, "init.side_effect": failure})
    ray.exceptions.RayError = LookupError
    ray.nodes.return_value = [{"Alive": True, "Resources": {"CPU": 1}, "NodeID": "0", "NodeManagerAddress": "first"}]
    ray.get.return_value = [release]
    modules = dict.fromkeys(("ray", "ray.util", "ray.util.scheduling_strategies"), ray)
    with socket.create_server(("127.0.0.1", 0)) as head, mock.patch.dict(sys.modules, modules):
        workers = cluster.on_ray(None, None, f"127.0.0.1:{head.getsockname()[1]}")
        with pytest.raises(InputError, match=words):
            workers.__enter__()
    ray.shutdown.assert_called_once()
