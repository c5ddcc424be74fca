"""Fitting and predicting on a CUDA device."""

import pickle

import pytest
import spacy
import torch
from support import (
    LABELS,
    MARKER_PROBES,
    MARKER_TEXTS,
    PROBES,
    TEXTS,
    make_method_config,
    make_model_config,
    make_nlp,
    predict_scores,
    predict_top_labels,
    run_python,
)

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("method", ["auto", "xclass"])
def test_cuda_fit_loads_on_cpu(tiny_encoder_path, tmp_path, method):
    nlp, textcat = make_nlp(tiny_encoder_path, method=make_method_config(tiny_encoder_path, method))
    allocation_count = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
    report = textcat.fit(TEXTS, device="cuda")
    assert torch.cuda.memory_stats()["allocation.all.allocated"] > allocation_count
    assert list(report.shares.values()) == pytest.approx([1 / 3] * 3, abs=0.02)
    nlp.to_disk(tmp_path / "model")
    for copy in (spacy.load(tmp_path / "model"), pickle.loads(pickle.dumps(nlp))):
        assert predict_scores(copy) == pytest.approx(predict_scores(nlp), abs=0.05)


@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("checkpoint", ["tiny_masked_lm_path", "tiny_electra_path"])
@pytest.mark.parametrize("name", ["PromptClass", "IPet", "LabelDesc"])
@pytest.mark.slow
def test_prompt_method_fits_on_cuda(
    request, monkeypatch, tiny_encoder_path, name, checkpoint, precision
):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: precision == torch.bfloat16)
    method = {"@misc": f"spacy-weak.{name}.v1", "encoder": request.getfixturevalue(checkpoint)}
    nlp, textcat = make_nlp(
        tiny_encoder_path, method=method | {"patterns": "{text} It was {mask}."}
    )
    textcat.fit(MARKER_TEXTS, device="cuda")
    assert predict_top_labels(nlp, PROBES + MARKER_PROBES) == LABELS * 2


def test_entailment_runs_on_cuda(tiny_encoder_path, tiny_nli_path):
    nlp, textcat = make_nlp(
        tiny_encoder_path, method={"@misc": "spacy-weak.Entailment.v1", "encoder": tiny_nli_path}
    )
    textcat.fit(MARKER_TEXTS, device="cuda")
    assert predict_top_labels(nlp, PROBES + MARKER_PROBES) == LABELS * 2


@pytest.mark.parametrize("architecture", ["SeveralViews", "TunedTransformer"])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.slow
def test_model_fitted_on_one_device_loads_on_other(
    tiny_encoder_path, tiny_masked_lm_path, tmp_path, architecture, device
):
    nlp = spacy.blank("en")
    config = {
        "labels": LABELS,
        "model": make_model_config(architecture, tiny_encoder_path, tiny_masked_lm_path),
    }
    nlp.add_pipe("weak_textcat", config=config).fit(MARKER_TEXTS, device=device)
    assert predict_top_labels(nlp, PROBES + MARKER_PROBES) == LABELS * 2
    nlp.to_disk(tmp_path / "model")
    (tmp_path / "pickled").write_bytes(pickle.dumps(nlp))
    load = f"spacy.load({str(tmp_path / 'model')!r})"
    if device == "cpu":
        pytest.importorskip("cupy")
        setup = f"spacy.require_gpu(); pipelines = [{load}]"
        env = {}
    else:
        unpickle = f"pickle.load(open({str(tmp_path / 'pickled')!r}, 'rb'))"
        setup = f"pipelines = [{load}, {unpickle}]"
        env = {"CUDA_VISIBLE_DEVICES": ""}
    code = (
        f"import pickle, spacy, torch; {setup};"
        f"print(torch.cuda.is_available(), *(p({PROBES[0]!r}).cats['sports'] for p in pipelines))"
    )
    has_cuda, *scores = run_python("-c", code, **env).split()
    assert has_cuda == str(device == "cpu")
    assert all(abs(float(score) - nlp(PROBES[0]).cats["sports"]) < 0.05 for score in scores)


def test_use_device_moves_loaded_pipeline(model_directory):
    nlp = spacy.load(model_directory)
    cpu_scores = predict_scores(nlp)
    allocation_count = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
    nlp.get_pipe("weak_textcat").use_device("cuda")
    assert predict_scores(nlp) == pytest.approx(cpu_scores, abs=0.05)
    assert torch.cuda.memory_stats()["allocation.all.allocated"] > allocation_count


@pytest.mark.slow
def test_require_gpu_selects_cuda(model_directory):
    pytest.importorskip("cupy")
    code = (
        f"import spacy, torch; spacy.require_gpu(); nlp = spacy.load({str(model_directory)!r});"
        "print(nlp('goal').cats['sports'] > 0.5, torch.cuda.memory_allocated() > 0)"
    )
    assert run_python("-c", code).strip() == "True True"
