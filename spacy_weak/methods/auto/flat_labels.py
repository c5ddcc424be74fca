"""A flat label set in `auto`: the evidence is computed once, and reused as answers arrive."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...algorithms.pseudo_labels import LabelIssue, PseudoLabels
from ...features.label_mentions import LabelMentions
from ...utils.arrays import Array
from ..task import Task
from .embedding_space import EmbeddingSpace
from .evidence import Evidence, combine_similarities
from .evidence_sources import iter_similarity_evidence
from .example_correction import impute_missing_examples, remove_wrong_examples
from .multi_label import compute_independent_targets, make_mention_evidence
from .other_label import (
    append_other_column,
    estimate_other_share,
    find_outliers,
    is_inlier,
    label_one_versus_rest,
)
from .prior_estimation import apply_stated_priors, get_stated_priors
from .single_label import LabellingResult, label_texts
from .teacher import TeacherSettings, query_teachers


@dataclass(frozen=True)
class FlatLabeller:
    """Maps examples and answers to pseudo-labels, for labels without a taxonomy.

    If a text may have no named label, the evidence has a last column for "no label".

    mentions (LabelMentions | None): Set only if the labels are not exclusive.
    """

    task: Task
    space: EmbeddingSpace
    rounds: int
    similarity_sources: list[Evidence]
    teacher_sources: list[Evidence]
    mentions: LabelMentions | None

    @classmethod
    def from_task(
        cls, task: Task, space: EmbeddingSpace, rounds: int, teacher_settings: TeacherSettings
    ) -> FlatLabeller:
        """Compute the evidence that does not depend on answers, including the teachers'."""
        similarity_sources, mentions = (
            list(iter_similarity_evidence(task.views, space.params)),
            None,
        )
        if not task.labels.exclusive:
            mentions = LabelMentions.from_texts(task.texts, task.labels.labels, task.views.lang)
        teacher_sources = list(query_teachers(task, teacher_settings, space.params))
        return cls(task, space, rounds, similarity_sources, teacher_sources, mentions)

    def __call__(self, answer_sources: Sequence[Evidence]) -> PseudoLabels:
        """Label the corpus. `answer_sources` have one column for each of the task's labels."""
        labels, space = self.task.labels, self.space
        similarities = self.similarity_sources[0].scores
        sources = [*self.similarity_sources, *self.teacher_sources]
        sources += [_pad_answers(source, similarities.shape[1]) for source in answer_sources]
        label_issues: list[LabelIssue] = []
        if self.mentions:
            sources += make_mention_evidence(self.mentions, similarities, space)
            result = label_texts(sources, space, self.rounds)
            targets = compute_independent_targets(result, similarities, self.mentions, space)
            targets = apply_stated_priors(targets[:, : len(labels.names)], labels)
        else:
            sources, label_issues = self._correct_examples(sources)
            result = self._label_exclusively(sources)
            targets = result.probabilities
        diagnosis = result.diagnosis
        if diagnosis.verdict == "reliable" and (labels.other is not None or not labels.exclusive):
            # The estimate covers only the top named label, and not whether that label applies.
            diagnosis = replace(diagnosis, verdict="check")
        return PseudoLabels(
            self.task.texts,
            targets,
            np.ones(len(targets), np.float32),
            pool_sizes=result.pool_sizes,
            sources=self._get_source_weights(),
            diagnosis=diagnosis,
            agreements=result.agreements,
            label_issues=label_issues,
        )

    @cached_property
    def _unsupervised_posterior(self) -> Array:
        """The probabilities without any example or answer, (text_count, label_count)."""
        sources = [*self.similarity_sources, *self.teacher_sources]
        return self._label_exclusively(sources).probabilities

    def _correct_examples(self, sources: list[Evidence]) -> tuple[list[Evidence], list[LabelIssue]]:
        """Drop probably mislabelled examples from `sources`, and impute missing examples.

        Return the new sources, and an issue per dropped example. Examples selected by active
        learning or search are kept, because they often correct the model's confident errors.
        """
        corrected, label_issues = [], []
        for source in sources:
            if not source.is_certain or source.is_targeted or not len(source.scores):
                corrected.append(source)
                continue
            zero_shot = combine_similarities(sources)
            examples, issues = remove_wrong_examples(self.task, source, zero_shot, self.space)
            imputed = impute_missing_examples(self.task, examples, self._unsupervised_posterior)
            corrected += [examples, imputed]
            label_issues += issues
        return corrected, label_issues

    def _get_source_weights(self) -> dict[str, float]:
        """Map each similarity source's name to its normalized weight, or `{}` for one source."""
        total = sum(source.weight for source in self.similarity_sources)
        weights = {source.name: source.weight / total for source in self.similarity_sources}
        return weights if len(weights) > 1 else {}

    def _label_exclusively(self, sources: list[Evidence]) -> LabellingResult:
        """Give each text exactly one label, which can be the catch-all `other` if that is set.

        `other` is treated like a named label if its share is stated or can be estimated. Otherwise
        it goes to the outliers. A single named label is ranked against `other`.
        """
        labels, space = self.task.labels, self.space
        stated_priors = get_stated_priors(labels)
        if labels.other is None:
            return label_texts(sources, space, self.rounds, stated_priors)
        if len(labels.labels) == 1:
            return label_one_versus_rest(sources, space, stated_priors)
        other_count = sum(s.representativeness * s.scores[:, -1].sum() for s in sources)
        # With fewer answers, the size of a cluster that `other` does not form would set its share.
        has_other_answers = other_count > space.params.min_other_answer_count
        if np.isnan(stated_priors[:-1]).any() and not has_other_answers:
            other_share = estimate_other_share(self.task.views.zero_shot_logits, sources, space)
            if other_share is None:
                return self._label_inliers(sources, stated_priors)
            stated_priors[-1] = other_share * (1 - np.nansum(stated_priors))
        # With a known share, or answers that show it, `other` is treated like any named label.
        return label_texts(sources, space, self.rounds, stated_priors)

    def _label_inliers(self, sources: list[Evidence], stated_priors: Array) -> LabellingResult:
        """Assign `other` to the outlier texts, and label the rest with the named labels only."""
        task, label_count = self.task, len(self.task.labels.labels)

        def label_subset(mask: Array) -> LabellingResult:
            """Label the texts in `mask` with the named labels only, excluding `other`."""
            return label_texts(
                [source.select_subset(mask, label_count) for source in sources],
                self.space.select_rows(mask),
                self.rounds,
                stated_priors[:label_count] / mask.mean(),
            )

        posterior, other_probability = find_outliers(
            task.views.zero_shot_logits,
            sources,
            self.space,
            label_subset=lambda mask: label_subset(mask).probabilities,
            seed=task.seed,
        )
        inlier_mask = is_inlier(other_probability)
        if inlier_mask.sum() < 2:
            inlier_mask[:] = True
        result = label_subset(inlier_mask)
        posterior[inlier_mask] = result.probabilities
        return replace(result, probabilities=append_other_column(posterior, other_probability))


def _pad_answers(source: Evidence, column_count: int) -> Evidence:
    """Pad `source.scores` with zeros to `column_count` columns, and normalize each row.

    An all-zero row, which is a text without a named label, gets 1 in the last column.
    """
    scores = np.pad(source.scores, ((0, 0), (0, column_count - source.scores.shape[1])))
    scores[~scores.any(axis=1), -1] = 1
    return replace(source, scores=scores).select_labels(slice(None))
