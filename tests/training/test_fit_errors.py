import pytest
from support import LABELS, MIXED, TEXTS, make_corpus, make_model_config, make_nlp, predict_scores

from spacy_weak.errors import InputError
from spacy_weak.training.fit_metadata import FitMetadata

ARCHITECTURES = [
    "Cascade",
    "WordPieces",
    "EncoderNgrams",
    "SeveralViews",
    "TunedTransformer",
    "Pairs",
]


@pytest.mark.parametrize("is_fitted", [False, True])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_fit_that_fails_after_training_changes_nothing(
    request, monkeypatch, architecture, is_fitted
):
    texts = TEXTS[:30]
    new_texts = [f"{text}\nSent from the stadium" for text, _ in make_corpus((20, 5, 5), seed=1)]
    if architecture == "Pairs":
        encoder = request.getfixturevalue("tiny_nli_path")
        model = {"@architectures": "spacy-weak.Pairs.v1", "encoder": encoder}
        nlp, textcat = make_nlp(model=model, labels=["entailment", "contradiction"])
        texts = list(zip(texts, LABELS * 10, strict=True))
        new_texts = list(zip(new_texts, LABELS * 10, strict=True))
    else:
        encoders = map(request.getfixturevalue, ("tiny_encoder_path", "tiny_masked_lm_path"))
        nlp, textcat = make_nlp(model=make_model_config(architecture, *encoders))

    def predict_probe_scores():
        docs = list(map(nlp.make_doc, MIXED))
        if architecture == "Pairs":
            for doc in docs:
                doc._.text_pair = "sports"
        return predict_scores(nlp, docs).tolist()

    def interrupt(metadata):
        raise KeyboardInterrupt

    if is_fitted:
        textcat.fit(texts)
    expected_scores = predict_probe_scores()
    expected_bytes = textcat.to_bytes()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FitMetadata, "to_dict", interrupt)
        textcat.fit(new_texts)
    assert predict_probe_scores() == expected_scores
    is_unchanged = textcat.to_bytes() == expected_bytes
    assert is_unchanged
    textcat.fit(new_texts)
    assert predict_probe_scores() != expected_scores


def test_second_encoder_error_names_setting(tiny_encoder_path, tiny_masked_lm_path):
    model = make_model_config("SeveralViews", tiny_encoder_path, tiny_masked_lm_path) | {
        "second_encoder": "/no/such"
    }
    with pytest.raises(InputError, match="`second_encoder`"):
        make_nlp(model=model)[1].fit(TEXTS)


def test_fit_rejects_text_over_length_limit(tiny_encoder_path):
    with pytest.raises(InputError, match="Text 2: expected at most 1,000,000 characters"):
        make_nlp(tiny_encoder_path)[1].fit(["goal", "a" * 1_000_001])
