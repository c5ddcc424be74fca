"""The models of the accurate, xclass and promptclass configs."""

import pickle
import shutil

import numpy as np
import pytest
import spacy
import srsly
from spacy.tokens import Doc
from spacy.training import Example
from spacy_transformers.layers.transformer_model import TransformerModel
from support import (
    LABELS,
    MARKER_PROBES,
    MARKER_TEXTS,
    PROBES,
    ROOT,
    TEXTS,
    make_corpus,
    make_model_config,
    predict_scores,
    predict_top_labels,
    read_saved_bytes,
    run_python,
)

from spacy_weak.algorithms.pseudo_labels import PseudoLabels
from spacy_weak.errors import InputError
from spacy_weak.models.encoder_ngrams import EncoderNgrams, build_sentence_shim

CONFIG_DIRECTORY = ROOT / "configs"
ARCHITECTURES = ["SeveralViews", "TunedTransformer"]


class NegatedFeatures(EncoderNgrams):
    def compute_dense_features(self, texts, cached=False):
        return -super().compute_dense_features(texts, cached)


@spacy.registry.architectures("tests.NegatedFeatures.v1")
def build_negated_features(encoder: str):
    return NegatedFeatures.from_shims([build_sentence_shim(encoder, None, 128, 8)])


def make_pipeline(model, **config):
    nlp = spacy.blank("en")
    return nlp, nlp.add_pipe("weak_textcat", config={"labels": LABELS, "model": model, **config})


@pytest.fixture
def marker_corpus_file(tmp_path):
    path = tmp_path / "corpus.txt"
    path.write_text("\n".join(MARKER_TEXTS))
    return path


@pytest.fixture(scope="module", params=ARCHITECTURES)
def pickled_nlp(request, tiny_encoder_path, tiny_masked_lm_path):
    nlp, textcat = make_pipeline(
        make_model_config(request.param, tiny_encoder_path, tiny_masked_lm_path)
    )
    textcat.fit(TEXTS)
    return pickle.dumps(nlp)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("is_fitted", [False, True])
@pytest.mark.slow
def test_serialized_model_is_self_contained(
    tiny_encoder_path, tiny_masked_lm_path, tmp_path, architecture, is_fitted
):
    directories = [
        shutil.copytree(path, tmp_path / f"private{n}")
        for n, path in enumerate([tiny_encoder_path, tiny_masked_lm_path])
    ]
    model = make_model_config(architecture, *map(str, directories))
    nlp, textcat = make_pipeline(model)
    if is_fitted:
        report = textcat.fit([*MARKER_TEXTS, "goal Xylophonist"])
        assert list(report.shares.values()) == pytest.approx([1 / 3] * 3, abs=0.02)
        assert predict_top_labels(nlp, MARKER_PROBES) == LABELS
    nlp.to_disk(tmp_path / "model")
    assert not any(
        word in read_saved_bytes(tmp_path / "model")
        for word in (b"private0", b"private1", b"Xylophonist")
    )
    assert predict_top_labels(nlp, PROBES) == LABELS
    assert not predict_scores(nlp, ["goal", "", " "])[1:].any()
    for directory in directories:
        shutil.rmtree(directory)
    copies = [spacy.load(tmp_path / "model"), pickle.loads(pickle.dumps(nlp))]
    for copy in [*copies, make_pipeline(model)[0].from_bytes(nlp.to_bytes())]:
        assert predict_scores(copy) == pytest.approx(predict_scores(nlp), abs=1e-4)
    assert predict_scores(nlp, n_process=2, batch_size=2) == pytest.approx(
        predict_scores(nlp), abs=0.02
    )


@pytest.mark.slow
def test_refit_reproduces_scores(pickled_nlp):
    nlp = pickle.loads(pickled_nlp)
    expected = predict_scores(nlp)
    nlp.get_pipe("weak_textcat").fit(TEXTS)
    assert predict_scores(nlp) == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
def test_failed_refit_preserves_scores(pickled_nlp):
    nlp = pickle.loads(pickled_nlp)
    expected = predict_scores(nlp)
    textcat = nlp.get_pipe("weak_textcat")
    textcat.method = lambda task: None
    with pytest.raises(InputError):
        textcat.fit(TEXTS)
    assert predict_scores(nlp) == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
def test_update_raises_score_of_gold_label(pickled_nlp):
    nlp = pickle.loads(pickled_nlp)
    before = nlp("goal").cats["weather"]
    gold = Example.from_dict(nlp.make_doc("goal"), {"cats": {"weather": 1.0}})
    nlp.update([gold], sgd=nlp.create_optimizer())
    assert nlp("goal").cats["weather"] > before


@pytest.mark.parametrize("exclusive", [True, False])
@pytest.mark.slow
def test_tuned_transformer_learns_soft_targets(tiny_encoder_path, tiny_masked_lm_path, exclusive):
    model = make_model_config("TunedTransformer", tiny_encoder_path, tiny_masked_lm_path) | {
        "epochs": 30
    }
    nlp, textcat = make_pipeline(model, exclusive=exclusive)
    targets = np.tile(np.float32([0.6, 0.3, 0.1]), (len(TEXTS), 1))
    textcat.method = lambda task: PseudoLabels(TEXTS, targets, np.ones(len(TEXTS)))
    textcat.fit(TEXTS)
    assert isinstance(textcat.model.layers[0], TransformerModel)
    assert predict_scores(nlp, PROBES) == pytest.approx(targets[:3], abs=0.05)


def test_tuned_transformer_reads_end_of_long_text(tiny_encoder_path, tiny_masked_lm_path):
    nlp, textcat = make_pipeline(
        make_model_config("TunedTransformer", tiny_encoder_path, tiny_masked_lm_path)
    )
    textcat.fit(TEXTS)
    scores = predict_scores(
        nlp, ["the " * 700 + probe for probe in PROBES] + ["q" * 90 + " xq" * 100]
    )
    assert scores[:3].argmax(axis=0).tolist() == [1, 0, 2]


def test_tuned_transformer_windows_follow_doc_tokens(tiny_encoder_path, tiny_masked_lm_path):
    nlp, textcat = make_pipeline(
        make_model_config("TunedTransformer", tiny_encoder_path, tiny_masked_lm_path)
    )
    textcat.fit(TEXTS)
    merged = Doc(nlp.vocab, [" ".join(["goal"] * 10), *["soup"] * 30])
    scores = textcat.predict([merged, nlp.make_doc(merged.text)])
    assert not np.allclose(scores[0], scores[1], atol=1e-3)


def test_subclass_features_are_used_in_prediction(tiny_encoder_path):
    nlp, _ = make_pipeline(
        {"@architectures": "tests.NegatedFeatures.v1", "encoder": tiny_encoder_path}
    )
    assert predict_scores(nlp, PROBES).argmin(axis=1).tolist() == [1, 0, 2]


def test_subclass_is_not_exportable(tiny_encoder_path):
    _, textcat = make_pipeline(
        {"@architectures": "tests.NegatedFeatures.v1", "encoder": tiny_encoder_path}
    )
    with pytest.raises(InputError, match="got NegatedFeatures"):
        textcat.model.get_export_kind(textcat.label_set, "en")


def test_several_views_preserves_skewed_priors(tiny_encoder_path, tiny_masked_lm_path):
    _, textcat = make_pipeline(
        make_model_config("SeveralViews", tiny_encoder_path, tiny_masked_lm_path)
    )
    report = textcat.fit([text for text, _ in make_corpus((180, 20, 20))])
    assert list(report.shares.values()) == pytest.approx([0.82, 0.09, 0.09], abs=0.02)
    weights = report.pseudo_labels.sources
    assert len(weights) == 4
    assert sum(weights.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    "settings", [{"other": "rest"}, {"exclusive": False}, {"labels": ["sports"], "other": "rest"}]
)
def test_several_views_supports_other_and_multi_label(
    tiny_encoder_path, tiny_masked_lm_path, settings
):
    nlp, textcat = make_pipeline(
        make_model_config("SeveralViews", tiny_encoder_path, tiny_masked_lm_path), **settings
    )
    textcat.fit(TEXTS)
    assert nlp(PROBES[0]).cats["sports"] > 0.5 > nlp(PROBES[1]).cats["sports"]


@pytest.mark.parametrize("config", ["accurate", "xclass", "promptclass"])
@pytest.mark.slow
def test_shipped_config_trains_from_cli(
    cli, marker_corpus_file, tmp_path, tiny_encoder_path, tiny_masked_lm_path, config
):
    overrides = {
        "model.encoder": tiny_masked_lm_path,
        "model.untuned.encoder": tiny_encoder_path,
        "model.window": 16,
    }
    overrides |= {"model.learn_rate": 0.002, "method.encoder": tiny_masked_lm_path}
    if config == "accurate":
        overrides = {"model.encoder": tiny_encoder_path, "model.second_encoder": tiny_encoder_path}
        overrides |= {"model.prompt_encoder": tiny_masked_lm_path}
    options = [
        argument
        for key, value in overrides.items()
        for argument in (f"--components.weak_textcat.{key}", value)
    ]
    model = tmp_path / "model"
    cli(
        "weak",
        "train",
        marker_corpus_file,
        model,
        "--labels",
        ",".join(LABELS),
        "--config",
        config,
        *options,
    )
    assert predict_top_labels(spacy.load(model), PROBES + MARKER_PROBES) == LABELS * 2
    if config == "promptclass":
        cli("package", model, tmp_path, "--name", "tuned", "--build", "wheel")
        code = "import en_tuned; print(en_tuned.load()('goal').cats['sports'] > 0.5)"
        package = tmp_path / "installed"
        shutil.unpack_archive(next(tmp_path.glob("*/dist/*.whl")), package, "zip")
        offline = {"HF_HUB_OFFLINE": 1, "HF_HUB_CACHE": tmp_path / "no hub"}
        assert run_python("-c", code, cwd=package, **offline).strip() == "True"


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.slow
def test_spacy_train_updates_fitted_model(
    cli, marker_corpus_file, tmp_path, tiny_encoder_path, tiny_masked_lm_path, architecture
):
    config = spacy.util.load_config(CONFIG_DIRECTORY / "default.cfg")
    config["components"]["weak_textcat"].update(
        labels=LABELS, model=make_model_config(architecture, tiny_encoder_path, tiny_masked_lm_path)
    )
    config["training"]["optimizer"]["use_averages"] = True
    config.to_disk(tmp_path / "custom.cfg")
    gold = tmp_path / "gold.jsonl"
    srsly.write_jsonl(gold, [{"text": t, "label": label} for t, label in make_corpus((2, 2, 2))])
    paths = ["--paths.corpus", marker_corpus_file, "--paths.train", gold, "--paths.dev", gold]
    cli("train", tmp_path / "custom.cfg", "--output", tmp_path / "out", *paths)
    nlp = spacy.load(tmp_path / "out" / "model-last")
    assert predict_top_labels(nlp, PROBES + MARKER_PROBES) == LABELS * 2
    assert nlp.get_pipe("weak_textcat").cfg["is_updated"]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_update_trains_unfitted_model(tiny_encoder_path, tiny_masked_lm_path, architecture):
    nlp, _ = make_pipeline(make_model_config(architecture, tiny_encoder_path, tiny_masked_lm_path))
    before, optimizer = nlp("goal").cats["weather"], nlp.create_optimizer()
    nlp.update([Example.from_dict(nlp.make_doc("goal"), {"cats": {"weather": 1.0}})], sgd=optimizer)
    with nlp.use_params(optimizer.averages):
        assert nlp("goal").cats["weather"] > before


def test_shipped_configs_differ_only_in_component_settings():
    paths = sorted(CONFIG_DIRECTORY.glob("*.cfg"))
    configs = [spacy.util.load_config(path) for path in paths]
    for config in configs:
        del config["components"], config["nlp"]["tokenizer"]
        config["initialize"]["components"]["weak_textcat"].pop("pair_column", None)
    assert len(configs) == 6
    assert all(config == configs[0] for config in configs)
