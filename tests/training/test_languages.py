import json
import sys

import pytest
import spacy
from spacy.tokens import DocBin
from support import LABELS, ROOT, TEXTS, make_corpus, predict_top_labels

from spacy_weak.encoders.label_templates import _TEMPLATES, get_label_templates
from spacy_weak.encoders.script_validation import require_supported_script
from spacy_weak.encoders.sentence_encoder import ENGLISH_ENCODER, MULTILINGUAL_ENCODER
from spacy_weak.encoders.transformer import Transformer
from spacy_weak.errors import InputError
from spacy_weak.features.language_detection import detect_language
from spacy_weak.features.ngram_counts import count_ngrams
from spacy_weak.io.readers import read_corpus
from spacy_weak.pipeline.builder import PipelineBuilder

# ruff: noqa: RUF001
# Model-written: a late parcel, and a double charge.
FOREIGN = {
    "zh": ["我的包裹还没有送到，快递太慢了", "信用卡被重复扣款，请退还多收的钱"],
    "ja": ["荷物がまだ届いていません。配達状況を確認してください", "料金が二重に請求されています"],
    "ko": ["택배가 아직 도착하지 않았습니다", "요금이 두 번 청구되었습니다"],
    "ru": ["Моя посылка до сих пор не пришла", "С моей карты дважды списали деньги"],
    "el": ["Το δέμα μου δεν έχει φτάσει ακόμα", "Η κάρτα μου χρεώθηκε δύο φορές"],
    "ar": ["لم يصل الطرد الخاص بي حتى الآن", "تم خصم المبلغ من بطاقتي مرتين"],
    "hi": ["मेरा पार्सल अभी तक नहीं पहुंचा है", "मेरे कार्ड से दो बार पैसे कट गए"],
    "th": ["พัสดุของฉันยังมาไม่ถึง", "บัตรของฉันถูกเรียกเก็บเงินสองครั้ง"],
}


@pytest.fixture(scope="module")
def encoders():
    return Transformer.load(ENGLISH_ENCODER), Transformer.load(MULTILINGUAL_ENCODER)


@pytest.mark.parametrize("lang", FOREIGN)
@pytest.mark.slow
@pytest.mark.network
def test_script_check_rejects_only_english_encoder(encoders, lang):
    english, multilingual = encoders
    with pytest.raises(InputError, match="--lang"):
        require_supported_script(FOREIGN[lang], english, "en")
    require_supported_script(FOREIGN[lang], multilingual, lang)


@pytest.mark.slow
@pytest.mark.network
def test_script_check_accepts_mostly_latin_texts(encoders):
    latin = ["Größe überprüfen", "Đơn hàng chưa tới", "ＷＨＥＲＥ is it", "🙂🙂", "5 µm at α = 1"]
    for text in latin:
        require_supported_script([text], encoders[0], "en")
    require_supported_script(latin + FOREIGN["zh"], encoders[0], "en")


@pytest.mark.slow
@pytest.mark.network
def test_english_pipeline_rejects_chinese_corpus():
    config = {"labels": ["快递", "账单"]}
    with pytest.raises(InputError, match="--lang zh"):
        spacy.blank("en").add_pipe("weak_textcat", config=config).fit(FOREIGN["zh"])


@pytest.mark.slow
@pytest.mark.network
def test_chinese_pipeline_accepts_chinese_corpus():
    config = {"labels": ["快递", "账单"]}
    nlp = spacy.blank("zh")
    nlp.add_pipe("weak_textcat", config=config).fit(FOREIGN["zh"])
    assert predict_top_labels(nlp, FOREIGN["zh"]) == config["labels"]


def test_every_template_has_one_placeholder():
    for lang in _TEMPLATES:
        assert [template.count("{}") for template in get_label_templates(lang)] == [1] * 6


def test_language_without_templates_uses_bare_name():
    assert get_label_templates("fi") == ["{}"]


@pytest.mark.parametrize("lang", ["zh", "ja", "ko", "th", "hi"])
def test_unspaced_phrase_shares_ngrams_with_containing_text(lang):
    text, unrelated = (text.replace(" ", "") for text in FOREIGN[lang])
    phrase_ngrams = set(count_ngrams([text[2:9]]).indices)
    text_ngrams = set(count_ngrams([text]).indices)
    unrelated_ngrams = set(count_ngrams([unrelated]).indices)
    assert len(phrase_ngrams & text_ngrams) >= 4 + len(phrase_ngrams & unrelated_ngrams)


GERMAN = [
    "Mein Paket ist nach zwei Wochen immer noch nicht angekommen.",
    "Die Sendungsverfolgung zeigt seit Montag keine Änderung mehr an.",
    "Auf meiner Rechnung steht ein falscher Betrag.",
    "Der Betrag wurde zweimal von meiner Kreditkarte abgebucht.",
]


def test_detected_language_defaults_to_english():
    english = read_corpus(ROOT / "assets" / "messages.csv")
    assert detect_language(GERMAN + english[:2]) == "de"
    assert detect_language([texts[0] for texts in FOREIGN.values()]) == "xx"
    for texts in (english, english[:9] + GERMAN, TEXTS, ["ok", "42", "👍", "refund"], [""], []):
        assert detect_language(texts) == "en"


@pytest.mark.slow
@pytest.mark.network
def test_train_detects_corpus_language(cli, tmp_path):
    (corpus := tmp_path / "post.txt").write_text("\n".join(GERMAN), encoding="utf-8")
    options = "--labels", "Lieferung,Rechnung", "--no-report"
    assert "mostly in German" in cli("weak", "train", corpus, tmp_path / "model", *options)
    detected_nlp = spacy.load(tmp_path / "model")
    expected_nlp = spacy.blank("de")
    config = {"labels": ["Lieferung", "Rechnung"]}
    expected_nlp.add_pipe("weak_textcat", config=config).fit(GERMAN)
    assert detected_nlp.lang == "de"
    assert detected_nlp(GERMAN[0]).cats == pytest.approx(expected_nlp(GERMAN[0]).cats)


def test_english_pipeline_rejects_german_corpus():
    config = {"labels": ["Lieferung", "Rechnung"]}
    with pytest.raises(InputError, match=r'spacy\.blank\("de"\)'):
        spacy.blank("en").add_pipe("weak_textcat", config=config).fit(GERMAN)


NORWEGIAN = [
    "Pakken min har fortsatt ikke kommet fram, og sporingen viser ingenting.",
    "Jeg ble trukket to ganger for samme bestilling.",
]
KURDISH = ["Pakêta min hîn jî nehatiye, ez dixwazim pereyên xwe paşde bistînim"]
DANISH = ["Min pakke er stadig ikke kommet frem, og jeg har ikke hørt noget fra jer."]
VIETNAMESE = ["Đơn hàng của tôi vẫn chưa tới", "Thẻ của tôi bị trừ tiền hai lần"]


@pytest.mark.parametrize(("texts", "lang"), [(NORWEGIAN, "nb"), (KURDISH, "kmr"), (DANISH, "da")])
def test_detected_language_has_spacy_code(texts, lang):
    assert detect_language(texts) == lang


def test_lang_option_accepts_macrolanguage_code():
    assert PipelineBuilder("default", {}, "levering,faktura", "no", {}, None).build().lang == "nb"


@pytest.mark.parametrize("lang", ["ja", "ko", "th", "vi"])
@pytest.mark.slow
def test_commands_need_no_tokenizer_package(cli, tiny_encoder_path, tmp_path, monkeypatch, lang):
    for package in ("sudachipy", "natto", "mecab_ko", "pythainlp", "pyvi"):
        monkeypatch.setitem(sys.modules, package, None)
    first, second = FOREIGN.get(lang, VIETNAMESE)
    rows = [f"{text} {first[:3]},{label}" for text, label in make_corpus((8, 8, 8))]
    (corpus := tmp_path / "corpus.csv").write_text("\n".join(["text,label", *rows]), "utf-8")
    model = tmp_path / "model"
    docs_path = tmp_path / "pseudo.spacy"
    options = "--labels", ",".join(LABELS), "--lang", lang, "--pseudo-labels", docs_path
    cli(
        "weak",
        "train",
        corpus,
        model,
        *options,
        "--components.weak_textcat.model.encoder",
        tiny_encoder_path,
    )
    docs = DocBin().from_disk(docs_path).get_docs(spacy.blank("xx").vocab)
    assert {doc.text for doc in docs} == {row.partition(",")[0] for row in rows}
    explanation = json.loads(cli("weak", "explain", model, second, "--json"))
    spans = explanation["labels"][0]["spans"]
    assert len(spans) > 1
    assert all(second[span["start"] : span["end"]] == span["text"] for span in spans)
    cli("weak", "predict", model, corpus, tmp_path / "predictions.spacy")
    cli("weak", "evaluate", model, corpus)
    cli("weak", "review", model, corpus, tmp_path / "sheet.csv")
