"""Cloze prompting with a masked language model, and fine-tuning its top layers."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import LABELS, PROBES, make_corpus
from transformers import AutoModelForMaskedLM, AutoTokenizer, ElectraForPreTraining

from spacy_weak.encoders.cloze_templates import PATTERN_FAMILIES, make_verbalizer, resolve_patterns
from spacy_weak.encoders.masked_lm import ENGLISH_MASKED_LM, MaskedLanguageModel
from spacy_weak.encoders.nli import NliModel
from spacy_weak.encoders.transformer import Transformer
from spacy_weak.errors import InputError
from spacy_weak.finetuning.layer_freezing import (
    SplitNetwork,
    build_classifier_head,
    build_prompt_head,
)
from spacy_weak.finetuning.training_loop import Schedule, fine_tune, predict_logits
from spacy_weak.labels import LabelSet

CPU = torch.device("cpu")
PATTERN = "{text} It was {mask}."
WORDS = [[name] for name in LABELS]


@pytest.fixture(scope="module")
def masked_lm(tiny_masked_lm_path):
    return MaskedLanguageModel.load(tiny_masked_lm_path)


@pytest.fixture(scope="module")
def default_masked_lm():
    return MaskedLanguageModel.load(ENGLISH_MASKED_LM)


@pytest.mark.slow
@pytest.mark.network
def test_default_model_logits_match_transformers(default_masked_lm):
    texts = ["A dull, endless film.", "I loved every minute of it!"]
    words = [["bad"], ["good"]]
    tokenizer = AutoTokenizer.from_pretrained(ENGLISH_MASKED_LM)
    inputs = tokenizer(
        [f"{text} It was <mask>." for text in texts], return_tensors="pt", padding=True
    )
    with torch.no_grad():
        logits = AutoModelForMaskedLM.from_pretrained(ENGLISH_MASKED_LM)(**inputs).logits
    columns = tokenizer.convert_tokens_to_ids(["Ġbad", "Ġgood"])
    expected = logits[inputs.input_ids == tokenizer.mask_token_id][:, columns].numpy()
    assert np.diff(expected[0]) < np.diff(expected[1])

    model = default_masked_lm
    assert model.compute_label_logits(PATTERN, texts, words, 64, CPU) == pytest.approx(
        expected, abs=0.5
    )
    split = SplitNetwork(model, CPU, 2, 1)
    top_layers = split.build_top_layers(
        build_prompt_head(split, model.build_verbalizer_layer(PATTERN, words))
    )
    states = split.run_frozen_layers(model.fill_pattern(PATTERN, texts, 64))
    assert predict_logits(top_layers, states) == pytest.approx(expected, abs=0.5)


@pytest.mark.slow
@pytest.mark.network
def test_verbalizer_layer_distinguishes_multi_token_names(default_masked_lm):
    # These have several subwords, no vocabulary entry, or the same first subword.
    labels = LabelSet.parse(["algebra_and_number_theory", "Sci/Tech", "时尚", "时政"])
    weights, _ = default_masked_lm.build_verbalizer_layer(PATTERN, make_verbalizer(labels))
    assert len(np.unique(weights, axis=0)) == 4


@pytest.fixture(scope="module")
def discriminator(tiny_electra_path):
    return MaskedLanguageModel.load(tiny_electra_path)


def test_discriminator_averages_over_name_tokens(discriminator, tiny_electra_path):
    tokenizer = AutoTokenizer.from_pretrained(tiny_electra_path)
    inputs = tokenizer(f"{PROBES[0]} It was rain soup.", return_tensors="pt")
    with torch.no_grad():
        replaced_logits = ElectraForPreTraining.from_pretrained(tiny_electra_path)(**inputs).logits
    logits = discriminator.compute_label_logits(PATTERN, PROBES, [*WORDS, ["rain soup"]], 64, CPU)
    assert logits[0, 3] == pytest.approx(-replaced_logits[0, -4:-2].mean().item(), abs=0.3)


def test_discriminator_ranks_gold_label_first(discriminator):
    texts, gold = zip(*make_corpus((5, 5, 5)), strict=True)
    columns = discriminator.compute_label_logits(PATTERN, texts, WORDS, 64, CPU).argmax(axis=1)
    assert [LABELS[column] for column in columns] == list(gold)


@pytest.mark.parametrize("tuned_layers", [1, 2])
def test_split_discriminator_matches_whole_network(discriminator, tuned_layers):
    words = [*WORDS, ["rain soup"]]
    expected = discriminator.compute_label_logits(PATTERN, PROBES, words, 64, CPU)
    split = SplitNetwork(discriminator, CPU, tuned_layers, 1)
    states = split.run_frozen_layers(discriminator.fill_pattern(PATTERN, PROBES, 64, words))
    top_layers = split.build_top_layers(build_prompt_head(split, None))
    assert predict_logits(top_layers, states) == pytest.approx(expected, abs=0.3)


@given(
    st.lists(st.sampled_from(["goal", "[MASK]", "{mask}", "{text}", "\ud83d", "\n"]), max_size=150),
    st.sampled_from(resolve_patterns(None)),
    st.integers(32, 500),
)
def test_fill_pattern_preserves_pattern_for_any_text(masked_lm, words, pattern, max_tokens):
    inputs = masked_lm.fill_pattern(pattern, ["", " ".join(words)], max_tokens)
    pattern_ids, ids = inputs.sequences
    mask_id = masked_lm.config["mask_token_id"]
    assert len(ids) <= min(max_tokens, 64)
    assert [index for index, token_id in enumerate(ids) if token_id == mask_id] == inputs.positions[
        1
    ]
    text_length = len(ids) - len(pattern_ids)
    assert any(
        ids[:start] + ids[start + text_length :] == pattern_ids for start in range(len(pattern_ids))
    )


def test_long_text_is_truncated_in_the_middle(masked_lm):
    ids = masked_lm.fill_pattern(PATTERN, ["goal " + "the " * 500 + "soup"], 32).sequences[0]
    assert {masked_lm.tokenizer.token_to_id(word) for word in ("goal", "soup")} <= set(ids)


def test_pattern_longer_than_max_tokens_raises(masked_lm):
    with pytest.raises(InputError, match=r"pattern shorter than 32 tokens.*max_tokens"):
        masked_lm.fill_pattern("the " * 40 + PATTERN, ["goal"], 32)


@pytest.mark.parametrize(
    ("model_class", "message"),
    [(MaskedLanguageModel, "no trained weights for cls"), (NliModel, "named entailment")],
)
def test_checkpoint_without_trained_head_raises(tiny_encoder_path, model_class, message):
    with pytest.raises(InputError, match=message):
        model_class.load(tiny_encoder_path)


def test_resolve_patterns_expands_family_names():
    assert set(PATTERN_FAMILIES) == {"topic", "sentiment", "intent", "pairs"}
    assert resolve_patterns([" Topic", "{mask}! {text}"]) == [
        *PATTERN_FAMILIES["topic"],
        "{mask}! {text}",
    ]


@pytest.mark.parametrize(
    "setting", ["topics", "{text} It was <mask>.", "{mask} {mask} {text}", [], 3]
)
def test_invalid_patterns_setting_raises(setting):
    with pytest.raises(InputError, match=r"Expected a pattern.*[Ww]rite it as"):
        resolve_patterns(setting)


def test_words_setting_overrides_default_verbalizer():
    labels = LabelSet.parse([{"name": "late_parcel", "keywords": ["delay"]}, "a: b"])
    assert make_verbalizer(labels, [["A: B", "fine", "good"]]) == [
        ["late parcel", "delay"],
        ["fine", "good"],
    ]


def test_words_for_unknown_label_raise():
    with pytest.raises(InputError, match=r"`words`.*'refund'"):
        make_verbalizer(LabelSet.parse(LABELS), [["refund", "money"]])


@pytest.mark.parametrize("layers", [1, 2])
def test_fine_tune_fits_soft_targets_with_only_top_layers(tiny_masked_lm_path, layers):
    transformer = Transformer.load(tiny_masked_lm_path)
    split = SplitNetwork(transformer, CPU, layers, 1)
    states = split.run_frozen_layers(transformer.tokenize_for_classification(PROBES, 64))
    targets = np.array([[0.7, 0.3], [0.1, 0.9], [0.5, 0.5]], np.float32)
    untuned = split.build_top_layers(build_classifier_head(transformer.hidden_size, 2, seed=0))
    initial_logits = predict_logits(untuned, states)
    top_layers = fine_tune(untuned, states, np.arange(3), targets, Schedule(3e-3, 80, 3), seed=0)
    assert torch.tensor(predict_logits(top_layers, states)).softmax(1).numpy() == pytest.approx(
        targets, abs=0.05
    )
    assert (predict_logits(untuned, states) == initial_logits).all()
    old = transformer.build().state_dict()
    new = split.merge_tuned_layers(top_layers).build().state_dict()
    changed_layers = {
        key.split(".")[2] for key in old if "layer." in key and not old[key].equal(new[key])
    }
    assert changed_layers == ({"1"} if layers == 1 else {"0", "1"})
