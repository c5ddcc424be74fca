"""Thread limits in the main process and in workers."""

import json
import re

import pytest
import torch
from support import ROOT, run_python

from spacy_weak.encoders.runtime import devices
from spacy_weak.utils.threads import get_thread_count

# Raises the thread count on import, as a machine with many cores does, and reports it per Doc.
WORKER_SCRIPT = """
import json, multiprocessing, os, sys
os.environ.pop("OMP_NUM_THREADS", None)
os.environ.pop("RAYON_NUM_THREADS", None)
import spacy, torch
torch.set_num_threads(4)

@spacy.Language.component("record_threads")
def record_threads(doc):
    doc.user_data["threads"] = [torch.get_num_threads(), os.environ.get("RAYON_NUM_THREADS")]
    return doc

if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    nlp = spacy.load(sys.argv[1])
    nlp.add_pipe("record_threads")
    docs = nlp.pipe(["zebra", "violin"], n_process=2, batch_size=1)
    print(json.dumps([doc.user_data["threads"] for doc in docs]))
"""


@pytest.mark.parametrize(("setting", "expected"), [("", 6), ("0", 6), ("3", 3), ("many", 6)])
def test_thread_count_follows_valid_omp_setting(monkeypatch, setting, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert get_thread_count(6) == expected


def test_worker_count_respects_cpu_quota(monkeypatch, request):
    original_count = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(original_count))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("joblib.cpu_count", lambda: 3)
    devices._limit_threads_once.cache_clear()
    torch.set_num_threads(8)
    assert devices.get_worker_count(torch.device("cpu")) == 3


@pytest.mark.slow
def test_spawned_worker_uses_one_thread(model_directory, tmp_path):
    (script := tmp_path / "script.py").write_text(WORKER_SCRIPT)
    assert json.loads(run_python(script, model_directory)) == [[1, "1"]] * 2


@pytest.mark.slow
def test_documented_multiprocessing_example_runs(model_directory, tmp_path):
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/shipping.md").read_text("utf-8"), re.S
    )
    (example,) = (block for block in blocks if "n_process" in block)
    (script := tmp_path / "script.py").write_text(example)
    assert run_python(script, cwd=model_directory.parent).count("'sports'") == 2
