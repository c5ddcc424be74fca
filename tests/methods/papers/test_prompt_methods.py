"""The methods that use cloze prompts, and the entailment method."""

import numpy as np
import pytest
import spacy
from support import (
    LABELS,
    PROBES,
    TEXTS,
    make_corpus,
    make_nlp,
    predict_scores,
    predict_top_labels,
    read_saved_bytes,
)
from teaching import compute_pseudo_label_precision

from spacy_weak.algorithms.sample_selection import select_within_budget
from spacy_weak.encoders.nli import NliModel
from spacy_weak.errors import InputError

pytestmark = pytest.mark.slow

PATTERN = "{text} It was {mask}."
# The text is a small fraction of this pattern's tokens, and the other tokens have one topic.
MISLEADING_PATTERN = "goal coach " * 25 + "{text} {mask}"
# Settings for a short fit of each prompt method.
PROMPT_METHODS = {
    "PromptClass": {"rounds": 1, "prompt_models": 1},
    "Pet": {"models_per_pattern": 1},
    "IPet": {"models_per_pattern": 1, "generations": 2},
    "LabelDesc": {"steps": 5},
}


def make_config(name, encoder, **settings):
    """Return the `method` config of the registered method `name`."""
    defaults = {"patterns": PATTERN, **PROMPT_METHODS[name]} if name in PROMPT_METHODS else {}
    return {"@misc": f"spacy-weak.{name}.v1", "encoder": encoder, **defaults, **settings}


@pytest.mark.parametrize("name", PROMPT_METHODS)
@pytest.mark.parametrize("model_fixture", ["tiny_masked_lm_path", "tiny_electra_path"])
def test_method_preserves_imbalanced_class_priors(request, tiny_encoder_path, name, model_fixture):
    rows = make_corpus((90, 20, 10))
    method = make_config(name, request.getfixturevalue(model_fixture))
    nlp, textcat = make_nlp(tiny_encoder_path, method=method)
    report = textcat.fit([text for text, _ in rows])
    assert compute_pseudo_label_precision(report, rows) > 0.97
    assert list(report.shares.values()) == pytest.approx([0.75, 0.167, 0.083], abs=0.03)
    assert predict_top_labels(nlp, PROBES) == LABELS
    assert PATTERN in str(report)


@pytest.mark.parametrize("name", [*PROMPT_METHODS, "Entailment"])
def test_method_fits_tiny_corpus_with_unusual_names(
    tiny_encoder_path, tiny_masked_lm_path, tiny_nli_path, name
):
    labels = [*LABELS, "algebra_and_number_theory", "时尚"]
    encoder = tiny_nli_path if name == "Entailment" else tiny_masked_lm_path
    nlp, textcat = make_nlp(tiny_encoder_path, labels=labels, method=make_config(name, encoder))
    for texts, examples in (
        (TEXTS[:1], []),
        (PROBES[:1], [(PROBES[0], "sports")]),
        (TEXTS[:20], [(PROBES[1], "cooking")]),
    ):
        textcat.fit(texts, examples=examples)
        assert list(nlp("goal").cats) == labels
        assert np.isfinite(predict_scores(nlp)).all()
    assert predict_top_labels(nlp, PROBES[1:2]) == ["cooking"]


@pytest.mark.parametrize("equal_classes", [False, True])
def test_pool_includes_label_without_confident_text(equal_classes):
    logits = np.array([[9, 0, 0]] * 40 + [[0, 0.1, 0]] * 40, np.float32)
    pool = select_within_budget(logits, 40, 0.95, equal_classes)
    assert pool[:40].any()
    assert pool[40:].any()
    assert pool.sum() <= 40


def test_promptclass_pool_is_never_empty(tiny_encoder_path, tiny_masked_lm_path):
    method = make_config(
        "PromptClass", tiny_masked_lm_path, threshold=1.0, equal_classes=True, rounds=2
    )
    _, textcat = make_nlp(tiny_encoder_path, labels=[*LABELS, "umbrella"], method=method)
    report = textcat.fit(TEXTS)
    pseudo_labels = report.pseudo_labels
    assert min(pseudo_labels.pool_sizes) > 0
    is_in_pool = pseudo_labels.weights @ pseudo_labels.targets > 0
    assert set(np.array(report.columns)[is_in_pool]) >= set(LABELS)


def test_promptclass_pool_grows_reproducibly(tiny_encoder_path, tiny_masked_lm_path):
    method = make_config("PromptClass", tiny_masked_lm_path, rounds=2, threshold=0.5, max_texts=80)
    _, textcat = make_nlp(tiny_encoder_path, method=method)
    first, repeated, reseeded = (textcat.fit(TEXTS, seed=seed).pseudo_labels for seed in (1, 1, 2))
    assert first.pool_sizes == sorted(set(first.pool_sizes))
    assert len(first.texts) == 80
    assert (first.weights == repeated.weights).all()
    assert first.texts == repeated.texts
    assert first.texts != reseeded.texts


def test_verbalizer_overrides_label_names(tiny_encoder_path, tiny_masked_lm_path):
    words = [["sports", "soup"], ["cooking", "goal", "coach"]]
    method = make_config("Pet", tiny_masked_lm_path, words=words)
    nlp, textcat = make_nlp(tiny_encoder_path, method=method)
    textcat.fit(TEXTS)
    assert predict_top_labels(nlp, PROBES) == ["cooking", "sports", "weather"]


def test_promptclass_does_not_select_misleading_pattern(tiny_encoder_path, tiny_masked_lm_path):
    patterns = [MISLEADING_PATTERN, PATTERN]
    method = make_config(
        "PromptClass", tiny_masked_lm_path, patterns=patterns, rounds=0, max_tokens=54
    )
    report = make_nlp(tiny_encoder_path, method=method)[1].fit(TEXTS)
    assert report.pseudo_labels.sources == {PATTERN: 1}


def test_pet_downweights_misleading_pattern(tiny_encoder_path, tiny_masked_lm_path):
    patterns = [MISLEADING_PATTERN, PATTERN]
    method = make_config("Pet", tiny_masked_lm_path, patterns=patterns, max_tokens=54)
    _, textcat = make_nlp(tiny_encoder_path, method=method)
    weights = textcat.fit(TEXTS, examples=make_corpus((3, 3, 3), seed=5)).pseudo_labels.sources
    assert weights[PATTERN] > weights[MISLEADING_PATTERN]


def test_ipet_training_set_grows_fivefold(tiny_encoder_path, tiny_masked_lm_path):
    _, textcat = make_nlp(tiny_encoder_path, method=make_config("IPet", tiny_masked_lm_path))
    assert textcat.fit(TEXTS).pseudo_labels.pool_sizes == [10, 50]
    examples = list(zip(PROBES, LABELS, strict=True))
    assert textcat.fit(TEXTS, examples=examples).pseudo_labels.pool_sizes == [3, 15, 75]


def test_labeldesc_without_corpus_trains_on_descriptions(tiny_encoder_path):
    labels = [
        {"name": "x", "keywords": ["goal", "coach"]},
        {"name": "y", "description": "Soup with garlic. Bake it."},
        {"name": "z", "keywords": ["rain"]},
    ]
    nlp, textcat = make_nlp(tiny_encoder_path, labels=labels, method="labeldesc")
    assert "Bake it." in textcat.fit([]).pseudo_labels.texts
    assert predict_top_labels(nlp, PROBES) == ["x", "y", "z"]


def test_labeldesc_initializes_without_corpus(tiny_encoder_path):
    nlp, textcat = make_nlp(tiny_encoder_path, method="labeldesc")
    nlp.initialize()
    assert textcat.cfg["fit"]["texts_read"] == 0


def test_train_command_accepts_empty_corpus_for_labeldesc(tiny_encoder_path, cli, tmp_path):
    (tmp_path / "empty.txt").touch()
    options = ["--method", "labeldesc", "--labels", ",".join(LABELS)]
    options += ["--components.weak_textcat.model.encoder", tiny_encoder_path]
    cli("weak", "train", tmp_path / "empty.txt", tmp_path / "model", *options)
    nlp = spacy.load(tmp_path / "model")
    assert nlp.get_pipe("weak_textcat").cfg["fit"]["texts_read"] == 0
    assert predict_top_labels(nlp, PROBES) == LABELS


def test_entailment_pair_count_within_budget(tiny_encoder_path, tiny_nli_path):
    method = make_config("Entailment", tiny_nli_path, max_pairs=60, shortlist=2)
    report = make_nlp(tiny_encoder_path, method=method)[1].fit(TEXTS)
    assert len(report.pseudo_labels.texts) == 30
    assert ((report.pseudo_labels.targets > 0).sum(axis=1) == 2).all()
    assert compute_pseudo_label_precision(report, make_corpus()) == 1


def test_saved_pipeline_omits_nli_model_path(tiny_encoder_path, tiny_nli_path, tmp_path):
    method = make_config("Entailment", tiny_nli_path, max_pairs=60, shortlist=2)
    nlp, textcat = make_nlp(tiny_encoder_path, method=method)
    textcat.fit(TEXTS)
    nlp.to_disk(tmp_path / "model")
    assert tiny_nli_path.encode() not in read_saved_bytes(tmp_path / "model")
    loaded_nlp = spacy.load(tmp_path / "model")
    assert predict_top_labels(loaded_nlp, PROBES) == LABELS
    assert predict_scores(loaded_nlp) == pytest.approx(predict_scores(nlp), abs=1e-5)


@pytest.mark.parametrize("exclusive", [True, False])
def test_entailment_assigns_other_if_no_label_is_entailed(
    tiny_encoder_path, tiny_nli_path, exclusive
):
    config = {"labels": LABELS[:2], "other": "rest", "exclusive": exclusive}
    method = make_config("Entailment", tiny_nli_path)
    nlp, textcat = make_nlp(tiny_encoder_path, method=method, **config)
    textcat.fit(TEXTS)
    assert predict_top_labels(nlp, PROBES) == [*LABELS[:2], "rest"]


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("PromptClass", {"rounds": -1}, "`rounds`.*whole number"),
        ("Pet", {"words": {"sports": "goal"}}, "`words`.*Write it as"),
        ("IPet", {"patterns": "It was {mask}."}, "one {text}"),
        ("Entailment", {"hypothesis": "It is."}, "`hypothesis`"),
    ],
)
def test_invalid_setting_raises_before_model_loads(name, settings, message):
    with pytest.raises(InputError, match=message):
        make_nlp(method=make_config(name, "never loaded", **settings))


@pytest.mark.parametrize("name", PROMPT_METHODS)
def test_multi_label_task_raises_before_model_loads(tiny_encoder_path, name):
    method = make_config(name, "never loaded")
    _, textcat = make_nlp(tiny_encoder_path, exclusive=False, method=method)
    with pytest.raises(InputError, match="exactly one named label"):
        textcat.fit(TEXTS)


def test_hypotheses_include_keywords_and_descriptions(
    tiny_encoder_path, tiny_nli_path, monkeypatch
):
    hypotheses = set()
    original_compute_logits = NliModel.compute_cached_logits

    def record_hypotheses(self, pairs, *args):
        hypotheses.update(hypothesis for _, hypothesis in pairs)
        return original_compute_logits(self, pairs, *args)

    monkeypatch.setattr(NliModel, "compute_cached_logits", record_hypotheses)
    labels = [{"name": "sports", "keywords": ["goal"], "description": "A match."}, "cooking"]
    method = make_config("Entailment", tiny_nli_path)
    make_nlp(tiny_encoder_path, labels=labels, method=method)[1].fit(TEXTS[:5])
    assert hypotheses == {"This example is sports (goal, A match).", "This example is cooking."}
