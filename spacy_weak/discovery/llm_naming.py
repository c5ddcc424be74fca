"""Labels that an LLM names, merges and describes from a limited number of corpus texts."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..labels import Label, LabelSet, normalize_name
from ..labels.name_validation import find_catch_all_label
from ..oracles.cached_chat import CachedChat
from ..oracles.categorization import CLUSTER_TASK, TEXT_TASK, Categorizer, Item, count_requests
from ..oracles.category_prompt import CategoryPrompt
from ..oracles.llm import LLM
from ..utils.arrays import Array
from ..utils.formatting import format_count
from .corpus import DiscoveryCorpus
from .label_cluster import LabelCluster
from .naming import name_clusters

_MAX_TEXTS_PER_CLUSTER = 6
_MAX_TEXT_CHARACTERS = 300


@dataclass(frozen=True, kw_only=True)
class LlmNamer:
    """The settings with which `llm` names the labels of `corpus`.

    budget (int): The maximum number of corpus texts to send.
    label_count (int | None): The number of labels to ask for, and the most to return.
    existing_names (Sequence[str]): Labels whose texts need no new label.
    """

    corpus: DiscoveryCorpus
    llm: LLM
    budget: int
    label_count: int | None
    existing_names: Sequence[str]

    def name_clusters(self, groups: list[Array]) -> list[LabelCluster]:
        """Name and merge clusters from their keywords and a few texts each.

        groups (list[Array]): Each cluster's rows in `corpus`, largest cluster first.
        """
        if not groups:
            return []
        drafts = name_clusters(self.corpus, groups, self.existing_names)
        base_count, remainder = divmod(self.budget, len(groups))
        samples = [
            self._sample_texts(rows, base_count + 1 if index < remainder else base_count)
            for index, rows in enumerate(groups)
        ]
        items = [
            {"keywords": draft.keywords, "texts": texts}
            for draft, texts in zip(drafts, samples, strict=True)
        ]
        subject = f"the keywords of {format_count(len(groups), 'cluster')} and "
        labels = self._categorize(CLUSTER_TASK, items, subject, sum(map(len, samples)))
        for index, draft in enumerate(drafts):
            labels.setdefault(index, Label(draft.name, draft.description, tuple(draft.keywords)))
        return self._build_clusters(labels, groups, share_scale=1)

    def categorize_sample(self) -> list[LabelCluster]:
        """Let the LLM sort a random sample of single texts by the aspect in its `instructions`.

        Clusters are of no use here, because they follow whichever aspect dominates the embeddings.
        """
        items = [{"text": text[:_MAX_TEXT_CHARACTERS]} for text in self.corpus.texts[: self.budget]]
        labels = self._categorize(TEXT_TASK, items, "", len(items))
        shares = self.corpus.shares
        groups = list(np.arange(len(items))[:, None])
        return self._build_clusters(labels, groups, shares.sum() / shares[list(labels)].sum())

    def _sample_texts(self, rows: Array, max_count: int) -> list[str]:
        """Return the beginnings of texts that are evenly spaced in a cluster's central half."""
        count = min(max_count, _MAX_TEXTS_PER_CLUSTER, len(rows))
        ranks = np.linspace(0, max(count, len(rows) // 2), count, endpoint=False).astype(int)
        sampled_rows = self.corpus.sort_by_centrality(rows)[ranks]
        return [self.corpus.texts[row][:_MAX_TEXT_CHARACTERS] for row in sampled_rows]

    def _categorize(
        self, task: str, items: Sequence[Item], subject_prefix: str, text_count: int
    ) -> dict[int, Label]:
        """Return the LLM's category for each item, after a notice of what is sent."""
        subject = (
            f"{subject_prefix}the first {_MAX_TEXT_CHARACTERS} characters of "
            f"{format_count(text_count, 'text')}"
        )
        if self.existing_names:
            subject += ", with the names of your labels,"
        purpose = f"label names, in up to {format_count(count_requests(items), 'request')}"
        prompt = CategoryPrompt(lang=self.corpus.lang, instructions=self.llm.instructions)
        with closing(CachedChat(self.llm, subject, purpose)) as chat:
            categorizer = Categorizer(chat, prompt, self.existing_names)
            return categorizer.categorize(task, items, self.label_count)

    def _build_clusters(
        self, labels: dict[int, Label], groups: list[Array], share_scale: float
    ) -> list[LabelCluster]:
        """Join the `groups` that have the same new label, and return the largest labels first.

        labels (dict[int, Label]): The label of each group, by its index in `groups`.
        share_scale (float): Converts a label's share of the categorized texts to that of all texts.
        """
        indices_by_name: dict[str, list[int]] = {}
        for index, label in labels.items():
            indices_by_name.setdefault(normalize_name(label.name), []).append(index)
        existing_names = set(map(normalize_name, self.existing_names))
        clusters = []
        for name, indices in indices_by_name.items():
            if name in existing_names or find_catch_all_label(LabelSet((Label(name),))) is not None:
                continue
            label = labels[indices[0]]
            rows = np.concatenate([groups[index] for index in indices])
            clusters.append(self.corpus.build_cluster(label, rows, share_scale))
        if not clusters and not self.existing_names:
            raise InputError(
                f"Expected categories from model={self.llm.model!r}, but it put every text under "
                '"other". Rephrase the instructions, or try a larger model.'
            )
        return sorted(clusters, key=lambda cluster: -cluster.share)[: self.label_count]
