"""Real processes on loopback. None of them runs JAX's detection of cloud clusters."""

import json
import re
import signal
import socket

import numpy as np
import pytest
from helpers import finish, nis, start, wait_for, weights
from quick import home, quick_command, write_log

from nis_jax import NisError
from nis_jax.runtime import devices
from nis_jax.runtime.hosts import Cluster

SMALL_TRANSFORMER = """
model = {width = 8, heads = 2, mlp_width = 8}
training = {steps = 30, batch_size = 32, validations = 1, item_min_clicks = 4}
"""
AS_ON_A_POD = """
import jax
from nis_jax.cli.main import main
from nis_jax.runtime import hosts

hosts.worker_number = lambda: 1 - jax.process_index()
main()
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def two_hosts(command, other=None, devices=1):
    shared = "--coordinator", f"127.0.0.1:{free_port()}", "--hosts", 2, "--host-timeout", 20
    return [
        start(*each, *shared, "--host-index", index, devices=devices)
        for index, each in enumerate([command, other or command])
    ]


def two_slurm_tasks(command):
    port = str(free_port())
    env = {
        "SLURM_JOB_ID": "1",
        "SLURM_STEP_NODELIST": "127.0.0.1",
        "SLURM_NTASKS": "2",
        "SLURM_LOCALID": "0",
        "JAX_COORDINATOR_PORT": port,
        "JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}",
    }
    return [start(*command, env=env | {"SLURM_PROCID": index}) for index in "01"]


def assert_close(run, other):
    for name, expected in weights(other).items():
        np.testing.assert_allclose(weights(run)[name], expected, atol=2e-3, err_msg=name)


def test_two_hosts_of_two_devices_match_one_device(tmp_path):
    (config := tmp_path / "small.toml").write_text(SMALL_TRANSFORMER)
    options = write_log(tmp_path / "logs.csv"), "--config", config, "--out"
    hosts = two_hosts(("train.py", *options, tmp_path / "two"), devices=2)
    (_, first), (_, second) = map(finish, hosts)
    nis("train", *options, tmp_path / "one")
    assert "4 × cpu on 2 host(s)" in first
    assert first.count("log rows") == 1
    assert not re.search("log rows|Backend|Step", second)
    assert_close(tmp_path / "two", tmp_path / "one")

    command = "-c", AS_ON_A_POD, "evaluate", tmp_path / "two", "--json"
    (first, _), (second, _) = map(finish, two_hosts(command, devices=2))
    assert first == ""
    sharded, alone = json.loads(second), json.loads(nis(*command[2:]).stdout)
    assert sharded["lists"] == alone["lists"]
    for name, own in alone["rankers"].items():
        assert sharded["rankers"][name]["ndcg@10"] == pytest.approx(own["ndcg@10"], abs=1e-3)


def test_when_a_host_stops_or_dies_the_other_exits_and_a_rerun_under_slurm_resumes(home, tmp_path):
    command = (*quick_command(home, tmp_path / "run"), "--checkpoint-seconds", 0)
    first, second = two_hosts(command)
    wait_for(first, "Step ")
    second.send_signal(signal.SIGTERM)
    for host in (first, second):
        assert "Stopped and saved at step" in finish(host, 143)[1]

    for victim in (1, 0):
        hosts = two_hosts(command)
        wait_for(hosts[0], "Step ")
        hosts[victim].kill()
        _, err = hosts[1 - victim].communicate(timeout=90)
        assert hosts[1 - victim].returncode != 0
        assert "Run the same command on every host again" in err
        hosts[victim].communicate()

    (_, err), _ = map(finish, two_slurm_tasks(command[:-2]))
    assert "on 2 host(s)" in err
    assert "Resuming from step" in err
    assert weights(tmp_path / "run")


def test_a_folder_that_the_hosts_do_not_share_is_refused(home, tmp_path):
    for host in two_hosts(*(quick_command(home, tmp_path / name) for name in "ab")):
        assert "is not shared with host 0" in finish(host, code=1)[1]
    assert list(tmp_path.iterdir()) == [home]


def test_hosts_with_different_settings_are_refused(home, tmp_path):
    command = quick_command(home, tmp_path / "run")
    for host in two_hosts(command, (*command, "--seed", 1)):
        assert "different settings" in finish(host, code=1)[1]


def test_only_a_tpu_vm_asks_for_detection(monkeypatch):
    for name in ("SLURM_STEP_NODELIST", "TPU_WORKER_HOSTNAMES", "TPU_SKIP_MDS_QUERY"):
        monkeypatch.delenv(name, raising=False)
    assert Cluster().arguments() is None
    monkeypatch.setattr(devices, "attached_accelerator", lambda: "TPU")
    assert Cluster().arguments() is None  # Without libtpu, it gets the hint to install that.
    monkeypatch.setattr(devices, "has_tpu_library", lambda: True)
    assert Cluster().arguments() == {}
    monkeypatch.setenv("TPU_WORKER_HOSTNAMES", "localhost")
    assert Cluster().arguments() is None
    with pytest.raises(NisError, match="go together"):
        Cluster(count=2).arguments()


def test_a_cluster_of_one_host_reports_a_wrong_path_as_that(tmp_path):
    alone = "--coordinator", f"127.0.0.1:{free_port()}", "--hosts", 1, "--host-index", 0
    _, err = finish(start("train.py", "mistyped.csv", "--out", tmp_path / "run", *alone), code=1)
    assert err.endswith("mistyped.csv: no such file, or nothing in it. Check the path.\n")
    assert "died" not in err
