"""An LLM's categories for clusters or single texts: named in batches, and then merged."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ..labels import Label, normalize_name
from ..utils.progress import show_progress
from .cached_chat import CachedChat
from .category_prompt import CategoryPrompt, parse_categories

CLUSTER_TASK = (
    "Each item is a cluster of texts, with its keywords and some typical texts. Name each "
    "cluster's category. Put clusters in one category only if they are about the same thing."
)
TEXT_TASK = (
    "Each item is a text. Sort the texts into categories that are general enough to apply to many "
    "more texts."
)
_MERGE_TASK = (
    "Each item is a draft category, with the number of texts or clusters in it. Merge the drafts "
    "that mean the same, and keep the others."
)
# A batch and the reply to it fit in the 4,096 tokens at which Ollama truncates a prompt.
_MAX_BATCH_CHARACTERS = 6000
_MAX_BATCH_ITEMS = 25

Item = Mapping[str, Any]


class Categorizer:
    """Assigns categories to items, with one request per batch and one to merge the categories.

    existing_names (Sequence[str]): Categories that the LLM should use where they fit.
    """

    def __init__(
        self, chat: CachedChat, prompt: CategoryPrompt, existing_names: Sequence[str]
    ) -> None:
        self._chat = chat
        self._prompt = prompt
        self._existing_names = list(existing_names)

    def categorize(
        self, task: str, items: Sequence[Item], category_count: int | None
    ) -> dict[int, Label]:
        """Return the category of each item, by its index. Items that the LLM omits are absent.

        task (str): `CLUSTER_TASK` or `TEXT_TASK`.
        category_count (int | None): The number of new categories to ask for.
        """
        drafts = self._name_items(task, items)
        existing_keys = set(map(normalize_name, self._existing_names))
        counts = Counter(
            label for label in drafts.values() if normalize_name(label.name) not in existing_keys
        )
        merged = self._merge_drafts(counts, category_count) if len(counts) > 1 else {}
        return _unify_labels({index: merged.get(label, label) for index, label in drafts.items()})

    def _name_items(self, task: str, items: Sequence[Item]) -> dict[int, Label]:
        """Request the categories of each batch. A batch may reuse those of earlier batches."""
        labels: dict[int, Label] = {}
        batches = list(_iter_batches(items))
        with show_progress("Naming labels", len(batches), "requests", leave=False) as progress_bar:
            for indices in batches:
                counts = Counter(label.name for label in labels.values())
                names = [*self._existing_names, *(name for name, _ in counts.most_common())]
                reply = self._request(task, [items[index] for index in indices], names)
                labels = _unify_labels(labels | {indices[key]: reply[key] for key in reply})
                progress_bar.update()
        return labels

    def _merge_drafts(
        self, counts: Counter[Label], category_count: int | None
    ) -> dict[Label, Label]:
        """Return the final category of each draft in `counts` that the LLM's reply mentions."""
        drafts = [label for label, _ in counts.most_common()]
        items = [{"name": label.name, "count": counts[label]} for label in drafts]
        task = _MERGE_TASK
        if category_count:
            task += f" Merge the most similar drafts until {category_count} categories remain."
        reply = self._request(task, items, self._existing_names)
        # The drafts were written from texts, so one that is kept as it is keeps its description.
        source_counts = Counter(normalize_name(label.name) for label in reply.values())
        return {
            drafts[index]: replace(
                label,
                description=label.description or drafts[index].description,
                keywords=label.keywords or drafts[index].keywords,
            )
            for index, label in reply.items()
            if source_counts[normalize_name(label.name)] > 1 or label.name != drafts[index].name
        }

    def _request(self, task: str, items: Sequence[Item], names: list[str]) -> dict[int, Label]:
        """Send one prompt, and return the category of each item that the reply assigns."""
        prompt = self._prompt.build_request(task, items, list(dict.fromkeys(names)))
        return self._chat.request(prompt, partial(parse_categories, item_count=len(items)))


def count_requests(items: Sequence[Item]) -> int:
    """Return the maximum number of prompts that `Categorizer.categorize` sends for `items`."""
    return len(list(_iter_batches(items))) + 1


def _iter_batches(items: Sequence[Item]) -> Iterator[list[int]]:
    """Yield the indices of consecutive items, within the size limits of one request."""
    indices: list[int] = []
    character_count = 0
    for index, item in enumerate(items):
        length = len(json.dumps(item, ensure_ascii=False))
        is_full = character_count + length > _MAX_BATCH_CHARACTERS
        if indices and (is_full or len(indices) == _MAX_BATCH_ITEMS):
            yield indices
            indices, character_count = [], 0
        indices.append(index)
        character_count += length
    if indices:
        yield indices


def _unify_labels(labels: dict[int, Label]) -> dict[int, Label]:
    """Replace each label by the first one with the same name, ignoring case and spacing."""
    first_labels: dict[str, Label] = {}
    return {
        index: first_labels.setdefault(normalize_name(label.name), label)
        for index, label in labels.items()
    }
