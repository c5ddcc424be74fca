"""Detection of a corpus's language."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from ..errors import InputError
from ..text.cleaning import strip_markup

# spaCy's code for several languages at once.
MULTILINGUAL_CODE = "xx"
# py3langid has the macrolanguages Norwegian and Kurdish, and spaCy has Bokmål and Kurmanji.
_SPACY_CODES = {"no": "nb", "ku": "kmr"}
_MAX_SAMPLE_TEXTS = 200
_MAX_SAMPLE_CHARACTERS = 500


def get_spacy_code(lang: str) -> str:
    """Return spaCy's code for the ISO 639 code `lang`."""
    return _SPACY_CODES.get(lang, lang)


def detect_language(texts: Sequence[str]) -> str:
    """Return spaCy's code for the language of `texts`.

    It is "en" unless most texts have a probability above 0.5 for another language, and
    `MULTILINGUAL_CODE` if no single language has the majority among those.
    """
    sample = list(filter(str.strip, texts[:: 1 + len(texts) // _MAX_SAMPLE_TEXTS]))
    predictions = (
        _load_identifier().classify(strip_markup(text)[:_MAX_SAMPLE_CHARACTERS]) for text in sample
    )
    non_english_counts = Counter(
        lang for lang, probability in predictions if lang != "en" and probability > 0.5
    )
    if 2 * non_english_counts.total() <= len(sample):
        return "en"
    lang, count = non_english_counts.most_common(1)[0]
    return get_spacy_code(lang) if 2 * count > non_english_counts.total() else MULTILINGUAL_CODE


def require_english(texts: Sequence[str]) -> None:
    """Raise an `InputError` if most of `texts` are not in English."""
    if (lang := detect_language(texts)) != "en":
        actual = "other languages" if lang == MULTILINGUAL_CODE else f"the language {lang!r}"
        raise InputError(
            f"Expected English texts, as the pipeline's language is 'en', but most are in "
            f'{actual}. Start from spacy.blank("{lang}"), or pass --lang {lang}.'
        )


@cache
def _load_identifier() -> LanguageIdentifier:
    """Load the identifier for spaCy's languages. Most others are dialects, which split the vote."""
    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    identifier.set_languages(
        [lang for lang in identifier.labels if find_spec(f"spacy.lang.{get_spacy_code(lang)}")]
    )
    return identifier
