"""Model-written descriptions and prototypes for labels. No corpus text is sent."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import batched
from math import ceil
from typing import Any

from ..errors import InputError, format_values
from ..labels import Label, LabelSet
from ..labels.label import parse_labels
from ..labels.label_set import check_distinct_names
from ..labels.name_validation import (
    find_catch_all_label,
    find_negated_label,
    find_uninformative_labels,
)
from ..utils.formatting import format_count
from ..utils.limits import MAX_ORACLE_LABELS, check_limit
from ..utils.progress import show_progress
from .cached_chat import CachedChat
from .description_prompt import DescriptionPrompt
from .description_reply import merge_reply
from .llm import LLM

# The reply for this many labels fits in the client's initial output token limit.
LABELS_PER_REQUEST = 12


@dataclass(frozen=True)
class DescriptionOutcome:
    """The result of describing the labels at the start of a fit.

    labels (LabelSet): The labels that the fit uses.
    described_names (list[str]): The labels that got a model-written description or prototypes.
    usage (Counter[str]): The `calls`, `cached` replies, `prompt_tokens` and `reply_tokens`.
    request_count (int): The part of the budget that was spent. It includes cached requests.
    failure (str | None): Why the labels are unchanged.
    """

    labels: LabelSet
    described_names: list[str]
    usage: Counter[str]
    request_count: int
    failure: str | None


def describe_labels(
    labels: Sequence[str | Mapping[str, Any]], llm: LLM, *, about: str = "", lang: str | None = None
) -> list[dict[str, Any]]:
    """Ask an LLM for each `description` and `prototypes` that a label lacks.

    labels (list[str | dict]): Names or records. Their `examples` and `patterns` are not sent.
    llm (LLM): The model. Its `instructions` are added to the prompt.
    about (str): One line on what the texts are, such as "tweets to airlines".
    lang (str | None): The language code of the texts. By default, the language of the labels.
    RETURNS (list[dict]): The records in the same order, with all their existing fields.
    """
    require_llm(llm)
    label_set = parse_label_set(labels)
    prompt = DescriptionPrompt(about=about, lang=lang, instructions=llm.instructions)
    with closing(_Describer(llm, prompt, label_set)) as describer:
        return _build_records(label_set, describer.describe())


def require_llm(llm: object) -> None:
    """Raise an InputError unless `llm` is an `LLM`."""
    if not isinstance(llm, LLM):
        raise InputError(
            f"Expected `llm` to be an LLM, but got a {type(llm).__name__}. Write it as "
            'LLM("MODEL", base_url="...").'
        )


def build_chat_prompt(labels: Sequence[Any], prompt: DescriptionPrompt) -> str:
    """Return a prompt for a chat assistant, whose reply is a labels file."""
    label_set = parse_label_set(labels)
    return prompt.build_file_request(label_set.labels, _find_skipped_names(label_set))


def merge_chat_reply(labels: Sequence[Any], reply: str) -> list[dict[str, Any]]:
    """Return the records of `labels`, with their missing fields from a chat assistant's `reply`."""
    label_set = parse_label_set(labels)
    incomplete_labels = _select_incomplete_labels(label_set)
    described = merge_reply(incomplete_labels, reply) if incomplete_labels else {}
    return _build_records(label_set, described)


def describe_for_fit(
    labels: LabelSet, llm: LLM, *, lang: str, max_requests: int
) -> DescriptionOutcome | None:
    """Ask `llm` for missing descriptions and prototypes, within `max_requests` requests.

    Return None, without a request, if each label that can be described has either already.

    After any failure, all labels are unchanged, because texts would be more similar to the labels
    that have prototypes than to the others.
    """
    incomplete_labels = _select_incomplete_labels(labels)
    if all(label.description or label.prototypes for label in incomplete_labels):
        return None
    prompt = DescriptionPrompt(lang=lang, instructions=llm.instructions)
    with closing(_Describer(llm, prompt, labels, max_requests)) as describer:
        try:
            described, failure = describer.describe(), None
            if missing_names := _find_missing_names(labels, described):
                raise InputError(_format_missing_names(missing_names))
        except InputError as error:
            described, failure = {}, describer.chat.client.redact_host(str(error))
        return DescriptionOutcome(
            labels=replace(labels, labels=_replace_labels(labels, described)),
            described_names=[name for name in labels.names if name in described],
            usage=describer.chat.client.usage + Counter(cached=describer.chat.cache_hit_count),
            request_count=describer.chat.request_count,
            failure=failure,
        )


class _Describer:
    """The requests that describe one label set. Each usable reply is cached as it arrives."""

    def __init__(
        self, llm: LLM, prompt: DescriptionPrompt, labels: LabelSet, max_requests: int | None = None
    ) -> None:
        self._prompt = prompt
        # The user's order must change no reply, and so no score.
        self._labels = labels.to_model_order()
        self._max_requests = max_requests
        self.chat = CachedChat(llm, "the labels", "descriptions")

    def close(self) -> None:
        """Close the HTTP connections to the LLM server."""
        self.chat.close()

    def describe(self) -> dict[str, Label]:
        """Request missing descriptions and prototypes, and return the updated labels by name.

        Labels that a reply omits are requested once more.
        """
        labels = sorted(_select_incomplete_labels(self._labels), key=lambda label: label.parents)
        described = self._describe_batches(labels)
        omitted_labels = [label for label in labels if label.name not in described]
        return described | self._describe_batches(omitted_labels, is_retry=True)

    def _describe_batches(self, labels: list[Label], *, is_retry: bool = False) -> dict[str, Label]:
        """Describe `labels` in batches. Raise an InputError if that would exceed the budget."""
        batch_count = ceil(len(labels) / LABELS_PER_REQUEST)
        required_count = self.chat.request_count + batch_count
        if self._max_requests is not None and required_count > self._max_requests:
            raise InputError(
                f"Expected a budget that allows {format_count(required_count, 'request')} for "
                f"descriptions, but it allows {self._max_requests:,}. Raise the budget, or run "
                "`spacy weak describe` first."
            )
        described: dict[str, Label] = {}
        if labels:
            with show_progress("Describing labels", batch_count, "requests", leave=False) as bar:
                for batch in batched(labels, ceil(len(labels) / batch_count), strict=False):
                    described |= self._describe_batch(batch, is_retry=is_retry)
                    bar.update()
        return described

    def _describe_batch(self, batch: Sequence[Label], *, is_retry: bool) -> dict[str, Label]:
        """Return the described labels of `batch` by name, from the cache or one request.

        An unusable reply raises an InputError, or gives `{}` if `is_retry`.
        """

        def parse_reply(reply: str) -> dict[str, Label]:
            try:
                return merge_reply(batch, reply)
            except InputError:
                if is_retry:
                    return {}
                raise

        return self.chat.request(
            self._prompt.build_request(batch, self._labels.labels), parse_reply
        )


def parse_label_set(labels: Any) -> LabelSet:
    """Parse `labels` without the checks that depend on whether they are exclusive."""
    if not isinstance(labels, list | tuple) or not labels:
        raise InputError(
            f"Expected `labels` to be a list of names or records, but got {labels!r:.60}. "
            'Write it as ["billing", "delivery"].'
        )
    check_limit("`labels`", len(labels), MAX_ORACLE_LABELS, "labels", "Describe them in parts.")
    label_set = LabelSet(parse_labels(labels))
    check_distinct_names(label_set.names)
    return label_set


def _find_skipped_names(labels: LabelSet) -> list[str]:
    """Return the catch-all, negated and placeholder label names, which must not be described.

    A description would turn a catch-all or negated name into an ordinary label, and the meaning
    of a placeholder such as "CAT_A" could only be invented.
    """
    columns = (find_catch_all_label(labels), find_negated_label(labels))
    names = [labels.names[column] for column in columns if column is not None]
    return [*names, *find_uninformative_labels(labels, ())]


def _select_incomplete_labels(labels: LabelSet) -> list[Label]:
    """Return the labels that lack a description or prototypes, and can be described."""
    skipped_names = set(_find_skipped_names(labels))
    return [
        label
        for label in labels.labels
        if not (label.description and label.prototypes) and label.name not in skipped_names
    ]


def _find_missing_names(labels: LabelSet, described: dict[str, Label]) -> list[str]:
    """Return the names of the labels that need describing but are not in `described`."""
    incomplete_labels = _select_incomplete_labels(labels)
    return [label.name for label in incomplete_labels if label.name not in described]


def _format_missing_names(names: list[str]) -> str:
    """Return the message that the LLM's reply did not describe the labels in `names`."""
    return (
        f"The reply has no description and prototypes for {format_values(names)}. Write them "
        "yourself, or try a larger model."
    )


def _replace_labels(labels: LabelSet, described: dict[str, Label]) -> tuple[Label, ...]:
    """Return all labels, each replaced by its entry in `described` if it has one."""
    return tuple(described.get(label.name, label) for label in labels.labels)


def _build_records(labels: LabelSet, described: dict[str, Label]) -> list[dict[str, Any]]:
    """Return the records of all `labels`, and warn about those that still need a description."""
    if missing_names := _find_missing_names(labels, described):
        warnings.warn(_format_missing_names(missing_names), stacklevel=3)
    if placeholder_names := find_uninformative_labels(labels, ()):
        warnings.warn(
            f"Did not describe {format_values(placeholder_names)}, as such names do not say what "
            "the texts are about. Add a description or keywords to each, and try again.",
            stacklevel=3,
        )
    return [label.to_dict() for label in _replace_labels(labels, described)]
