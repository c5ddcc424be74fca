"""The JSON responses that the annotation page's script reads."""

from collections import Counter
from collections.abc import Sequence
from itertools import filterfalse
from typing import Any

from ...io.review_sheet import MAX_SHEET_CHARACTERS, MEASURE, TEACH
from ...utils.formatting import escape_surrogates, truncate_text
from ..annotation_store import is_sample_row, parse_answer
from ..label_edits import ensure_other_label, resolve_names
from ..label_keys import get_selectable_names
from ..question import Question
from ..session import AnnotationSession
from .text_search import build_excerpt

_HITS_PER_PAGE = 30
_ANSWERS_PER_PAGE = 10
_MAX_TYPICAL_TEXT_BYTES = 300


def serialize_session(session: AnnotationSession) -> dict[str, Any]:
    """Return JSON for the annotation page: the current question, progress and undo state.

    Progress is the number of labelled training texts, and the accuracy on the random sample.
    """
    question = session.get_question()
    return {
        "step": session.revision,
        "question": _serialize_question(session, question) if question else None,
        "taught": len(session.get_examples(TEACH)),
        "accuracy": session.estimate_accuracy().to_dict(),
        "can_undo": session.can_undo,
        "asks_only_random": session.asks_only_random,
        "is_reviewing_labels": session.is_reviewing_labels,
    }


def serialize_groups(session: AnnotationSession) -> dict[str, Any]:
    """Return JSON for the annotation page: the text clusters that may need a new label.

    Each has its keywords, corpus share, predicted label and texts.
    """
    groups = [
        {"words": group.words, "share": group.share, "given": group.given}
        | serialize_hits(session, list(map(session.get_text_index, group.texts)))
        for group in session.snapshot.groups
    ]
    return {"groups": groups}


def serialize_labels(session: AnnotationSession) -> dict[str, Any]:
    """Return JSON for the annotation page: label names, descriptions and keyboard shortcuts."""
    labels = session.labels
    records = [
        {"name": label.name, "description": label.description, "keywords": label.keywords}
        for label in labels.labels
    ]
    if labels.exclusive and labels.other is not None:
        records.append({"name": labels.other, "description": "", "keywords": []})
    return {
        "exclusive": labels.exclusive,
        "named": records,
        "other": ensure_other_label(labels)[1] if labels.exclusive else None,
        "offered": get_selectable_names(labels),
        "key_order": session.label_keys.assign_keys(labels),
        "initial_count": session.label_keys.initial_count,
    }


def serialize_progress(session: AnnotationSession) -> dict[str, Any]:
    """Return JSON for the accuracy curve, and for each label's answers, share and typical texts."""
    labels, snapshot = session.labels, session.snapshot
    examples = [*session.get_examples(TEACH), *session.get_examples(MEASURE)]
    answer_counts = Counter(name for _, names in examples for name in names)
    summaries: dict[str, dict[str, Any]] = {
        name: {"name": name, "answer_count": answer_counts[name], "share": 0, "typical": []}
        for name in get_selectable_names(labels)
    }
    # Until the next fit, a renamed or merged label has the values of its former names.
    for old_name, texts in snapshot.typical_texts.items():
        for name in labels.remove_ancestors(resolve_names(labels, [old_name])):
            if summary := summaries.get(name):
                summary["share"] = min(1, summary["share"] + snapshot.shares[old_name])
                summary["typical"] += [truncate_text(t, _MAX_TYPICAL_TEXT_BYTES) for t in texts]
    curve = [
        {"answer_count": answer_count} | estimate.to_dict()
        for answer_count, estimate in session.estimate_curve().items()
    ]
    return {"curve": curve, "labels": list(summaries.values())}


def serialize_history(
    session: AnnotationSession, label_name: str | None, page_index: int
) -> dict[str, Any]:
    """Return one page of the answered and skipped texts, latest first.

    label_name (str | None): If not empty, only the answers with this label are listed.
    """
    rows = list(reversed(session.sheet.rows.items()))
    if label_name:
        rows = [
            item for item in rows if label_name in (parse_answer(item[1], session.labels) or ())
        ]
    page_rows, paging = _select_page(rows, page_index, _ANSWERS_PER_PAGE)
    entries = [
        {
            # A string, because a JavaScript number cannot hold 64 bits.
            "key": str(key),
            "text": escape_surrogates(session.get_row_text(key)[:MAX_SHEET_CHARACTERS]),
            "answer": parse_answer(row, session.labels),
            "is_random": is_sample_row(row),
        }
        for key, row in page_rows
    ]
    return paging | {"entries": entries}


def serialize_hits(
    session: AnnotationSession, indices: Sequence[int], query: str = "", page_index: int = 0
) -> dict[str, Any]:
    """Return one page of the texts at `indices`, with the matches of `query` marked.

    Texts that are held out for the random sample are counted but not listed.
    """
    visible = list(filterfalse(session.is_held_out, indices))
    page_indices, paging = _select_page(visible, page_index, _HITS_PER_PAGE)
    hits = [
        {
            "number": index,
            "segments": build_excerpt(session.texts[index], query),
            "answer": session.get_answer(index),
        }
        for index in page_indices
    ]
    return paging | {"held_out_count": len(indices) - len(visible), "hits": hits}


def _select_page[T](
    items: list[T], page_index: int, page_size: int
) -> tuple[list[T], dict[str, Any]]:
    """Return the items of the existing page nearest to `page_index`, and JSON for a pager."""
    page_count = max(1, -(-len(items) // page_size))
    page_index = min(max(0, page_index), page_count - 1)
    paging = {"total_count": len(items), "page_index": page_index, "page_count": page_count}
    return items[page_index * page_size : (page_index + 1) * page_size], paging


def _serialize_question(session: AnnotationSession, question: Question) -> dict[str, Any]:
    """Return JSON for the annotation page: the text to label, with its suggested labels."""
    return {
        "number": question.text_index,
        "purpose": question.purpose,
        "predicted": question.predicted,
        # Pairs, because JavaScript reorders an object's keys if a name is a number.
        "likeliest": list(question.top_scores.items()),
        "text": escape_surrogates(session.texts[question.text_index][:MAX_SHEET_CHARACTERS]),
    }
