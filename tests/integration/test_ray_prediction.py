"""`weak predict --ray`, on a cluster that runs on loopback."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import MagicMock

import pyarrow
import pyarrow.parquet
import pytest
from support import TEXTS, run_python

from spacy_weak.pipeline.ray_prediction import _run_workers

# Kills the first worker that writes b.jsonl, after one row. Logs each process that imports it.
KILL_WORKER_SCRIPT = """
import os, signal
from pathlib import Path
from spacy_weak.pipeline import batch_prediction

directory = Path(__file__).parent
write_rows = batch_prediction.write_rows

def kill_after_first_row(rows):
    yield next(rows)
    (directory / "killed").touch()
    os.kill(os.getpid(), signal.SIGKILL)

def write_or_kill(path, columns, rows, **options):
    should_kill = path.name == "b.jsonl" and not (directory / "killed").exists()
    rows = kill_after_first_row(rows) if should_kill else rows
    return write_rows(path, columns, rows, **options)

batch_prediction.write_rows = write_or_kill
with (directory / "loads").open("a") as file:
    print(os.getpid(), file=file)
"""
HEAD_NODE_SCRIPT = """
import sys, ray
ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=10**8,
         _node_ip_address="127.0.0.1", _temp_dir=sys.argv[1], log_to_driver=False)
print(ray.get_runtime_context().gcs_address, flush=True)
sys.stdin.read()
ray.shutdown()
"""


@pytest.fixture
def cluster():
    """Start Ray on loopback, and yield its address and the environment that confines it."""
    pytest.importorskip("ray")
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory() as home, socket.create_server(("127.0.0.1", 0)) as proxy:
        # Without this file, Ray asks the clouds' metadata services where it is running.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        proxy_url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        env = {
            "HOME": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            **dict.fromkeys(["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"], proxy_url),
            **dict.fromkeys(["no_proxy", "NO_PROXY"], "127.0.0.1,localhost"),
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [sys.executable, "-c", HEAD_NODE_SCRIPT, home]
        with subprocess.Popen(
            command, env=os.environ | env, start_new_session=True, **pipes
        ) as head:
            try:
                address = head.stdout.readline().strip()
                assert address.startswith("127.0.0.1:")
                yield address, env
                head.communicate(timeout=60)
            finally:
                if head.poll() is None:
                    os.killpg(head.pid, signal.SIGKILL)
        assert not select.select([proxy], [], [], 0)[0], "Ray tried to reach the network"


@pytest.mark.slow
def test_ray_output_matches_single_process_after_worker_loss(
    cli, cluster, model_directory, tmp_path
):
    address, env = cluster
    directory = tmp_path / "in"
    (directory / "day=2").mkdir(parents=True)
    rows = [{"id": number, "text": text} for number, text in enumerate([*TEXTS, ""])]
    names = ["a.jsonl", "b.jsonl", "c.jsonl", "d.jsonl", "day=2/e.parquet"]
    for start, name in enumerate(names[:-1]):
        (directory / name).write_text("\n".join(map(json.dumps, rows[start::5])))
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows[4::5]), directory / names[-1])
    (directory / "_SUCCESS").touch()
    (code := tmp_path / "kill_worker.py").write_text(KILL_WORKER_SCRIPT)

    command = (
        "predict",
        model_directory,
        directory,
        tmp_path / "out",
        "--code",
        code,
        "--ray",
        address,
    )
    summary = run_python("-m", "spacy", "weak", *command, **env)
    assert "Wrote 121 rows" in summary
    assert "1 row had no text" in summary
    assert summary.count("33.3%") == 3

    assert (tmp_path / "killed").exists()
    # The command itself, two workers and one replacement.
    assert len((tmp_path / "loads").read_text().split()) <= 4
    written = {str(path.relative_to(tmp_path / "out")) for path in (tmp_path / "out").rglob("*")}
    assert written == {*names, "day=2"}
    for name in names:
        cli(
            "weak", "predict", model_directory, directory / name, tmp_path / "single_process" / name
        )
        assert (tmp_path / "out" / name).read_bytes() == (
            tmp_path / "single_process" / name
        ).read_bytes()


@pytest.mark.parametrize(
    "source, output, message",
    [
        ("in/a.jsonl", "out", "a directory of Parquet or JSONL"),
        ("in", "in/out", "outside the input"),
        ("in", ".", "new or empty directory"),
        ("in", "out", "a running cluster's address"),
    ],
)
def test_invalid_arguments_are_rejected_before_connecting(
    cli, model_directory, tmp_path, source, output, message
):
    pytest.importorskip("ray")
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.jsonl").write_text('{"text": "rain"}')
    paths = tmp_path / source, tmp_path / output
    assert message in cli("weak", "predict", model_directory, *paths, "--ray", "local", fails=True)


@pytest.mark.parametrize("use_gpus", [False, True])
def test_cluster_without_workers_waits_for_autoscaling(use_gpus):
    ray = MagicMock()
    ray.cluster_resources.return_value = {"memory": 10**9}
    with pytest.warns(UserWarning, match="waits for a node"):
        _run_workers(ray, list("abcde"), {}, use_gpus)
    ray.data.ActorPoolStrategy.assert_called_once_with(min_size=1, max_size=5)
