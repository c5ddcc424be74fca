"""Explaining a prediction by the spans that support or oppose each label."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from click import style
from spacy.tokens import Doc

from ..errors import InputError, check_range, format_values
from ..inference.rule_matcher import collapse_whitespace
from ..models.text_scorer import TextScorer
from ..report.templating import render_template
from ..text.doc_utils import has_text, make_private_doc
from ..utils.arrays import Array
from ..utils.formatting import escape_control_characters
from ..utils.limits import MAX_EXPLAINED_CHARACTERS, MAX_LABELS, check_limit
from .alignment import Span, align_characters
from .occlusion import compute_log_odds, compute_segment_weights

_MAX_LISTED_SPANS = 5
_MAX_LISTED_CHARACTERS = 40
# A smaller weight would be printed as 0.00.
_MIN_LISTED_WEIGHT = 0.005
# Thresholds for highlighting, as fractions of the label's largest absolute span weight.
_MIN_HIGHLIGHT_STRENGTH = 0.15
_MIN_REVERSE_VIDEO_STRENGTH = 0.5
_SURROGATE_PATTERN = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class WeightedSpan:
    """A word or passage, `text[start:end]`.

    weight (float): The drop in the label's log-odds when the span is deleted.
    """

    start: int
    end: int
    text: str
    weight: float


@dataclass(frozen=True)
class LabelExplanation:
    """One label's score, and its `spans` in order of decreasing weight.

    matched (list[str]): The substrings that match its patterns, which override the model.
    """

    label: str
    score: float
    spans: list[WeightedSpan]
    matched: list[str]

    @property
    def supporting(self) -> list[WeightedSpan]:
        """The spans with a positive weight, largest first."""
        return [span for span in self.spans if span.weight > 0]

    @property
    def opposing(self) -> list[WeightedSpan]:
        """The spans with a negative weight, most negative first."""
        return [span for span in reversed(self.spans) if span.weight < 0]


@dataclass(frozen=True)
class Explanation:
    """The result of `explain`. It prints as a summary, and a notebook highlights the text.

    labels (list[LabelExplanation]): The best labels, best first. An empty text has none.
    """

    text: str
    labels: list[LabelExplanation]

    def iter_segments(self, label: LabelExplanation) -> Iterator[tuple[str, float, float]]:
        """Yield the whole text in order, as (substring, weight, strength) for highlighting `label`.

        The strength is the weight divided by the largest absolute weight, from -1 to 1. Text
        outside the highlighted spans has 0 for both.
        """
        max_weight = max((abs(span.weight) for span in label.spans), default=0)
        offset = 0
        for span in sorted(label.spans, key=lambda span: span.start):
            if max_weight and abs(span.weight) >= _MIN_HIGHLIGHT_STRENGTH * max_weight:
                yield self.text[offset : span.start], 0, 0
                yield span.text, span.weight, span.weight / max_weight
                offset = span.end
        yield self.text[offset:], 0, 0

    def format_for_terminal(self, colour: bool) -> str:
        """Format a summary of each label. With `colour`, add the text with ANSI highlighting."""
        lines = []
        for label in self.labels:
            lines.append(f"{escape_control_characters(label.label)}  {label.score:.1%}")
            if label.matched:
                escaped = map(escape_control_characters, label.matched)
                matches = format_values(escaped, _MAX_LISTED_SPANS)
                lines.append(
                    f"  by rule: its patterns match {matches}, which overrides the weights"
                )
            if colour:
                segments = (
                    _highlight(text, strength) for text, _, strength in self.iter_segments(label)
                )
                lines.append(f"  {''.join(segments)}")
            lines.append(f"  for:     {_format_spans(label.supporting)}")
            lines.append(f"  against: {_format_spans(label.opposing)}")
        return "\n".join(lines) or "The text is empty, so it gets no label."

    def __str__(self) -> str:
        return self.format_for_terminal(colour=False)

    def _repr_html_(self) -> str:
        """Render the explanation as HTML, for display in a Jupyter notebook."""
        return render_template("explanation.html", explanation=self)


def explain(
    scorer: TextScorer, text_or_doc: Any, top: int, metadata_logits: Array | None
) -> Explanation:
    """Explain a text's `top` highest-scoring labels by deleting spans of its cleaned text.

    A span's weight is the resulting drop in the label's log-odds. A blank text has no labels.

    metadata_logits (Array | None): Added to the model's logits. Shape (1, label_count).
    """
    check_range("explain", "top", top, 1, MAX_LABELS)
    text = _validate_text(text_or_doc)
    # One space per lone surrogate keeps the offsets valid.
    valid_text = _SURROGATE_PATTERN.sub(" ", text)
    if not (cleaned_text := scorer.clean_text(valid_text)).strip():
        return Explanation(text, [])
    if isinstance(text_or_doc, Doc) and cleaned_text == valid_text:
        doc = text_or_doc
    else:
        doc = make_private_doc(cleaned_text, scorer.lang)

    labels = scorer.labels
    taxonomy = labels.to_model_order().taxonomy
    predict = scorer.make_variant_predictor(doc)
    offsets = 0 if metadata_logits is None else metadata_logits
    logits = predict([doc]) + offsets
    scores = scorer.compute_scores(logits, [valid_text])[0]
    # Ties go to the more specific label, and then to the one with the higher model logit.
    ranking = np.lexsort((-logits[0], -taxonomy.depths, -scores)).tolist()
    # An exclusive parent has no logit of its own.
    columns = [column for column in ranking if taxonomy.is_leaf[column] or not labels.exclusive]
    columns = columns[:top]

    def predict_log_odds(docs: list[Doc]) -> Array:
        variant_logits = _predict_nonempty(predict, docs, len(scores))
        return compute_log_odds(variant_logits + offsets, labels, columns)

    weights = {
        (doc[segment[0]].idx, doc[segment[-1]].idx + len(doc[segment[-1]])): segment_weights
        for segment, segment_weights in compute_segment_weights(doc, predict_log_odds).items()
    }
    if cleaned_text != valid_text:
        weights = _map_to_original(weights, align_characters(cleaned_text, valid_text))
    names = labels.to_model_order().names
    matches = _find_pattern_matches(scorer, valid_text, columns)
    explanations = []
    for index, column in enumerate(columns):
        spans = [
            WeightedSpan(start, end, text[start:end], float(span_weights[index]))
            for (start, end), span_weights in weights.items()
        ]
        spans.sort(key=lambda span: -span.weight)
        score = float(scores[column])
        explanations.append(LabelExplanation(names[column], score, spans, matches[index]))
    return Explanation(text, explanations)


def _validate_text(text_or_doc: Any) -> str:
    """Return the text of a string or Doc. Raise InputError for another type or excessive length."""
    text = text_or_doc.text if isinstance(text_or_doc, Doc) else text_or_doc
    if not isinstance(text, str):
        raise InputError(
            f"Expected `text` to be a string or a Doc, but got a {type(text).__name__}. "
            "Pass one text at a time."
        )
    advice = "Explain a part of it."
    check_limit("The text to explain", len(text), MAX_EXPLAINED_CHARACTERS, "characters", advice)
    return text


def _predict_nonempty(
    predict: Callable[[list[Doc]], Array], docs: list[Doc], label_count: int
) -> Array:
    """Return `predict`'s logits of shape (doc_count, label_count), with zeros for an empty Doc."""
    logits = np.zeros((len(docs), label_count), np.float32)
    if rows := [row for row, doc in enumerate(docs) if has_text(doc)]:
        logits[rows] = predict([docs[row] for row in rows])
    return logits


def _find_pattern_matches(scorer: TextScorer, text: str, columns: list[int]) -> list[list[str]]:
    """Return, for each of `columns`, the distinct substrings whose patterns affect that label."""
    taxonomy = scorer.labels.to_model_order().taxonomy
    related_columns = taxonomy.ancestors if scorer.labels.exclusive else taxonomy.descendants
    searched_text = collapse_whitespace(scorer.prepare_for_rules(text))
    matches = scorer.rules.find_matches([searched_text]).get(0, [])
    substrings_by_label = (
        [
            searched_text[start:end]
            for matched_column, start, end in matches
            if matched_column in related_columns[column]
        ]
        for column in columns
    )
    return [list(dict.fromkeys(substrings)) for substrings in substrings_by_label]


def _map_to_original(weights: dict[Span, Array], source_spans: list[Span]) -> dict[Span, Array]:
    """Convert offsets in the cleaned text to offsets in the original text.

    Spans with overlapping sources, such as the words for one emoji, merge and sum their weights.

    source_spans (list[Span]): The original span of each character of the cleaned text.
    """
    merged: list[tuple[Span, Array]] = []
    for start, end in sorted(weights):
        source_start = source_spans[start][0]
        source_end = source_spans[end - 1][1]
        weight = weights[start, end]
        if merged and source_start < merged[-1][0][1]:
            (source_start, _), previous_weight = merged.pop()
            weight = weight + previous_weight
        merged.append(((source_start, source_end), weight))
    return dict(merged)


def _highlight(text: str, strength: float) -> str:
    """Escape `text`, and colour it green if `strength` > 0, or red and underlined if < 0.

    The underline is for colour-blind readers. A large absolute `strength` adds reverse video.
    """
    text = escape_control_characters(text)
    if not strength:
        return text
    is_strong = abs(strength) >= _MIN_REVERSE_VIDEO_STRENGTH
    colour = "green" if strength > 0 else "red"
    return style(text, colour, reverse=is_strong, underline=strength < 0)


def _format_spans(spans: list[WeightedSpan]) -> str:
    """Join the first few spans with a non-negligible weight by commas, or return "nothing"."""
    spans = [span for span in spans[:_MAX_LISTED_SPANS] if abs(span.weight) >= _MIN_LISTED_WEIGHT]
    return ", ".join(map(_format_span, spans)) or "nothing"


def _format_span(span: WeightedSpan) -> str:
    """Format a span as "text [start:end] +weight", truncating a long text."""
    text = span.text
    if len(text) > _MAX_LISTED_CHARACTERS:
        text = text[:_MAX_LISTED_CHARACTERS] + "…"
    return f"{escape_control_characters(text)} [{span.start}:{span.end}] {span.weight:+.2f}"
