"""The updates and scores on gold annotations, as spaCy's training loop needs them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from spacy.scorer import Scorer
from spacy.training import Example, validate_examples
from thinc.api import Optimizer

from ...labels import THRESHOLD
from ...text.doc_utils import has_text
from ...utils.arrays import Array
from .base import ComponentBase


class UpdateMixin(ComponentBase):
    """spaCy's `update`, `get_loss` and `score`."""

    def update(
        self,
        examples: Iterable[Example],
        *,
        drop: float = 0.0,
        sgd: Optimizer | None = None,
        losses: dict[str, float] | None = None,
    ) -> dict[str, float]:
        """Update the classifier head on the examples with gold cats, and skip the others."""
        losses = {} if losses is None else losses
        losses.setdefault(self.name, 0.0)
        validate_examples(examples, "WeakTextCategorizer.update")
        gold_examples = [
            example
            for example in self._select_gold_examples(examples)
            if has_text(example.predicted)
        ]
        if gold_examples:
            from ...labels.scores import compute_label_scores

            self.text_scorer.initialize_model()
            docs = [self.text_scorer.clean_doc(example.predicted) for example in gold_examples]
            logits, backprop = self.model.begin_update(docs)
            scores = compute_label_scores(logits, self.label_set)
            loss, gradient = self.get_loss(gold_examples, scores)
            backprop(gradient)
            self.cfg["is_updated"] = True
            self.text_scorer.shared_predictors.clear()
            if sgd:
                self.finish_update(sgd)
            losses[self.name] += loss
        return losses

    def get_loss(self, examples: Iterable[Example], scores: Array) -> tuple[float, Array]:
        """Return the mean squared error, and the gradient of the logits. Missing cats are ignored.

        scores (Array): Shape (example_count, label_count), in the model's column order.
        """
        labels = self.label_set.to_model_order()
        keys = [self.label_prefix + name for name in labels.names]
        targets = np.array(
            [[example.reference.cats.get(key, np.nan) for key in keys] for example in examples]
        )
        if labels.exclusive:
            is_leaf = labels.taxonomy.is_leaf
            has_gold_leaf = np.nansum(targets[:, is_leaf], axis=1) >= 1
            targets[has_gold_leaf] = np.nan_to_num(targets[has_gold_leaf])
            targets[:, ~is_leaf] = np.nan
        errors = np.nan_to_num(scores - targets).astype(np.float32)
        return float((errors**2).mean()), errors / len(errors)

    def score(self, examples: Iterable[Example], **kwargs: Any) -> dict[str, Any]:
        """Compute spaCy's textcat scores, or with `spans_key` its spancat scores, on gold data."""
        if self.spans_key:
            return self._score_spans(examples)
        if not (gold_examples := self._select_gold_examples(examples)):
            # Even a value of None would overwrite another component's score.
            return {}
        labels = self.label_set
        names = labels.leaf_names if labels.exclusive else labels.names
        return Scorer.score_cats(
            gold_examples,
            "cats",
            labels=[self.label_prefix + name for name in names],
            multi_label=not labels.exclusive,
            threshold=0.0 if labels.exclusive else THRESHOLD,
        )

    def _score_spans(self, examples: Iterable[Example]) -> dict[str, Any]:
        """Return `spans_<key>_p`, `_r` and `_f`, or `{}` if no example has the span group."""
        key = self.output_spans_key
        if not (gold_examples := [item for item in examples if key in item.reference.spans]):
            return {}
        return Scorer.score_spans(
            gold_examples,
            f"spans_{key}",
            getter=lambda doc, _: doc.spans.get(key, []),
            allow_overlap=True,
        )

    def _select_gold_examples(self, examples: Iterable[Example]) -> list[Example]:
        """Return the examples that have a gold value for any of `cats_keys`."""
        keys = self.cats_keys
        return [item for item in examples if any(key in item.reference.cats for key in keys)]
