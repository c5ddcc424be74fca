"""The sentences or spans of a text that a component with `spans_key` classifies."""

from itertools import pairwise

from spacy.pipeline import Sentencizer
from spacy.tokens import Doc, Span

from .doc_utils import make_private_doc, replace_surrogates

_SENTENCIZER = Sentencizer()


def find_spans(doc: Doc, spans_key: str) -> list[Span]:
    """Return the distinct spans of the group `spans_key`, or the sentences if `doc` lacks it."""
    if spans_key not in doc.spans:
        return find_sentences(doc)
    return list({(span.start, span.end): span for span in doc.spans[spans_key]}.values())


def find_sentences(doc: Doc) -> list[Span]:
    """Return the non-blank sentences of `doc` without their outer whitespace.

    If no component has set sentence boundaries, split with spaCy's rules and at blank lines.
    """
    if doc.has_annotation("SENT_START"):
        starts = [sentence.start for sentence in doc.sents]
    else:
        (is_start,) = _SENTENCIZER.predict([doc])
        starts = [_skip_back_to_space(doc, token.i) for token in doc if is_start[token.i]]
        starts = sorted([*starts, *(token.i for token in doc if token.text.count("\n") > 1)])
    sentences = []
    for start, end in pairwise([*starts, len(doc)]):
        if indices := [token.i for token in doc[start:end] if not token.is_space]:
            sentences.append(doc[indices[0] : indices[-1] + 1])
    return sentences


def _skip_back_to_space(doc: Doc, start: int) -> int:
    """Move the token index `start` before any punctuation that opens its word, as in "#late".

    The sentencizer assigns all punctuation after a full stop to the previous sentence.
    """
    for index in range(start, 0, -1):
        previous = doc[index - 1]
        if previous.whitespace_ or previous.is_space:
            return index
        if previous.text in _SENTENCIZER.punct_chars:
            break
    return start


def find_sentence_offsets(text: str, lang: str) -> list[tuple[int, int]]:
    """Return the (start, end) character offsets of the sentences in `text`."""
    doc = make_private_doc(replace_surrogates(text), lang)
    return [(sentence.start_char, sentence.end_char) for sentence in find_sentences(doc)]
