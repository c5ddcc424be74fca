"""The `weak_textcat` factory."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from spacy.language import Language
from thinc.api import Model

from ...errors import check_range
from ...inference.doc_annotation import check_cats_keys
from ...labels import LabelSet
from ...labels.label import convert_to_list
from .categorizer import WeakTextCategorizer
from .later_components import LaterComponents


@Language.factory(
    "weak_textcat",
    assigns=["doc.cats"],
    default_config={
        "labels": [],
        "exclusive": True,
        "other": None,
        "clean": True,
        "min_score": 0.0,
        "label_prefix": "",
        "spans_key": None,
        "method": "auto",
        "model": {"@architectures": "spacy-weak.Cascade.v1"},
    },
    default_score_weights={"cats_score": 1.0, "cats_macro_f": None, "cats_f_per_type": None},
)
def make_weak_textcat(
    nlp: Language,
    name: str,
    *,
    labels: Any,
    exclusive: bool,
    other: str | None,
    clean: bool,
    min_score: float,
    label_prefix: str,
    spans_key: str | None,
    method: Any,
    model: Model,
) -> WeakTextCategorizer:
    """Make a text classifier that learns from category names and unlabelled texts.

    labels (Sequence[str | dict]): Names, or records with `name` and optionally `description`,
        `keywords`, `prototypes`, `examples`, `parents`, `share`, `patterns` and `aliases`.
    exclusive (bool): Whether a text gets one label, or any number.
    other (str | None): An additional label for texts that match no other.
    clean (bool): Whether to remove markup and boilerplate, and convert emoji to words.
    min_score (float): The minimum score of a predicted label. It does not change `doc.cats`.
    label_prefix (str): Precedes each label in the keys of `doc.cats`, and the key in
        `doc.spans`.
    spans_key (str | None): Classify the spans of this group, or else sentences, and not Docs.
    method (str | Callable): A short name, such as "auto", or a registered function.
    model (Model): The model that is trained, saved and used for prediction.
    """
    label_set = LabelSet.parse(labels, exclusive, other)
    check_range("weak_textcat", "min_score", min_score, 0.0, 1.0)
    textcat = WeakTextCategorizer(
        nlp.vocab,
        model,
        name,
        label_set=label_set,
        method=method,
        lang=nlp.lang or "xx",
        clean=clean,
        min_score=min_score,
        label_prefix=label_prefix,
        spans_key=spans_key,
    )
    textcat.later_components = LaterComponents(nlp, textcat)
    check_cats_keys(nlp, name, textcat)
    return textcat


def _wrap_create_pipe(create_pipe: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `Language.create_pipe` so that the `labels` of a `weak_textcat` may be any sequence.

    spaCy rejects a config that is not JSON, such as a NumPy array, before it calls the factory.
    """

    @wraps(create_pipe)
    def create_pipe_with_label_list(
        nlp: Language, factory_name: str, *args: Any, **options: Any
    ) -> Any:
        """Convert `config["labels"]` to a list if the factory is ours, and create the pipe."""
        config = options.get("config")
        if factory_name == "weak_textcat" and isinstance(config, dict) and "labels" in config:
            options["config"] = config | {"labels": convert_to_list(config["labels"])}
        return create_pipe(nlp, factory_name, *args, **options)

    return create_pipe_with_label_list


Language.create_pipe = _wrap_create_pipe(Language.create_pipe)  # type: ignore[method-assign]
