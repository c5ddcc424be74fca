import pytest
from support import TEXTS, make_nlp

from spacy_weak.training.corpus import MISSING_ROW
from spacy_weak.training.preprocessing import prepare_training_corpus
from spacy_weak.training.settings import FitSettings
from spacy_weak.training.validation import validate_fit_input


@pytest.fixture
def prepare_corpus(tiny_encoder_path):
    def prepare(texts, examples=(), oracle=None, **config):
        textcat = make_nlp(tiny_encoder_path, **config)[1]
        settings = FitSettings(
            model=textcat.model,
            method=textcat.method,
            output_labels=textcat.label_set,
            lang="en",
            clean=True,
            oracle=oracle,
            budget=None,
            seed=0,
            device=None,
        )
        fit_input = validate_fit_input(settings, texts, examples, None)
        return prepare_training_corpus(settings, fit_input)[0]

    return prepare


def test_texts_with_equal_cleaned_form_share_row(prepare_corpus):
    corpus = prepare_corpus(["goal", "soup", "<p>goal</p>", " goal ", "<p></p>", None])
    assert corpus.texts == ["goal", "soup"]
    assert corpus.counts.tolist() == [3, 1]
    assert corpus.get_raw_texts(0) == ["<p>goal</p>", "goal"]


def test_rows_are_ordered_examples_sampled_unsampled(prepare_corpus):
    corpus = prepare_corpus(TEXTS, [("goal", "sports")], model={"max_texts": 100})
    assert corpus.texts[0] == "goal"
    assert corpus.sampled_rows.tolist() == list(range(1, 101))
    assert corpus.encoded_count == 101
    assert corpus.unsampled_rows.tolist() == list(range(101, 1 + len(set(TEXTS))))


def test_pattern_masks_use_model_column_order(prepare_corpus):
    labels = [{"name": "sports", "patterns": ["goal"]}, "cooking"]
    corpus = prepare_corpus(["soup", "<p>goal</p>"], labels=labels)
    assert {row: mask.tolist() for row, mask in corpus.pattern_masks.items()} == {1: [False, True]}


def test_oracle_texts_keep_input_form(prepare_corpus):
    texts = [" <p>goal</p>\n", "soup"]
    assert prepare_corpus(texts, oracle=list).oracle_texts == texts


def test_generated_text_has_zero_weight(prepare_corpus):
    corpus = prepare_corpus(["goal", "soup", "soup"])
    rows = corpus.find_rows(["soup", "generated"])
    assert rows.tolist() == [1, MISSING_ROW]
    assert corpus.get_weights(rows).tolist() == [2, 0]
