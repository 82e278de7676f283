"""Real processes on loopback. None of them runs JAX's detection of cloud clusters."""

import json
import re
import signal
import socket

import numpy as np
import pytest
from helpers import finish, start, tiny_command, wait_for, weights

from nis_jax import NisError
from nis_jax.runtime import devices
from nis_jax.runtime.hosts import Cluster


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


def quick_command(world, out):
    """Without the transformer, which takes each process most of its time to compile."""
    model = 'model = {encoder = "none", intent = false}\n'
    (world / "quick.toml").write_text(model + (world / "tiny.toml").read_text())
    return "train.py", world / "dataset", "--out", out, "--config", world / "quick.toml"


def assert_close(run, other):
    for name, expected in weights(other).items():
        np.testing.assert_allclose(weights(run)[name], expected, atol=2e-3, err_msg=name)


def test_two_processes_of_two_devices_match_one_of_four(world, tmp_path):
    logs = world / "logs.parquet", "--catalog", world / "catalog.csv", "--steps", 30
    finish(start(*tiny_command(world, tmp_path / "one", *logs), devices=4))
    (_, first), (_, second) = map(
        finish, two_hosts(tiny_command(world, tmp_path / "two", *logs), devices=2)
    )
    assert "4 × cpu on 2 host(s)" in first
    assert first.count("log rows") == 1
    assert not re.search("log rows|Backend|Step", second)
    assert_close(tmp_path / "two", tmp_path / "one")

    command = "evaluate.py", tmp_path / "two", "--json"
    (first, _), (second, _) = map(finish, two_hosts(command, devices=2))
    assert second == ""
    sharded, alone = json.loads(first), json.loads(finish(start(*command))[0])
    assert sharded["lists"] == alone["lists"]
    for name, own in alone["rankers"].items():
        assert sharded["rankers"][name]["ndcg@10"] == pytest.approx(own["ndcg@10"], abs=1e-3)


def test_when_a_host_stops_or_dies_the_other_exits_and_the_rerun_resumes(world, tmp_path):
    command = (*quick_command(world, tmp_path / "run"), "--checkpoint-seconds", 0)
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

    (_, err), _ = map(finish, two_hosts(command[:-2]))
    assert "Resuming from step" in err
    assert weights(tmp_path / "run")


def test_a_folder_that_the_hosts_do_not_share_is_refused(world, tmp_path):
    for host in two_hosts(*(quick_command(world, tmp_path / name) for name in "ab")):
        assert "is not shared with host 0" in finish(host, code=1)[1]
    assert not list(tmp_path.iterdir())


def test_hosts_with_different_settings_are_refused(world, tmp_path):
    command = quick_command(world, tmp_path / "run")
    for host in two_hosts(command, (*command, "--seed", 1)):
        assert "different settings" in finish(host, code=1)[1]


def test_slurm_is_found_from_its_variables(world, tmp_path):
    port = str(free_port())
    env = {
        "SLURM_JOB_ID": "1",
        "SLURM_STEP_NODELIST": "127.0.0.1",
        "SLURM_NTASKS": "2",
        "SLURM_LOCALID": "0",
        "JAX_COORDINATOR_PORT": port,
        "JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}",
    }
    hosts = [
        start(*quick_command(world, tmp_path / "run"), env=env | {"SLURM_PROCID": index})
        for index in "01"
    ]
    (_, err), _ = map(finish, hosts)
    assert "on 2 host(s)" in err


def test_only_a_tpu_vm_asks_for_detection(monkeypatch):
    for name in ("SLURM_STEP_NODELIST", "TPU_WORKER_HOSTNAMES", "TPU_SKIP_MDS_QUERY"):
        monkeypatch.delenv(name, raising=False)
    assert Cluster().arguments() is None
    monkeypatch.setattr(devices, "attached_accelerator", lambda: "TPU")
    assert Cluster().arguments() == {}
    monkeypatch.setenv("TPU_WORKER_HOSTNAMES", "localhost")
    assert Cluster().arguments() is None
    with pytest.raises(NisError, match="go together"):
        Cluster(count=2).arguments()
