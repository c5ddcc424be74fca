"""Wrappers around the `Language` methods for which spaCy gives a component no hook.

They wrap the class, because `add_pipe(source=...)` never passes the new pipeline to the
component. They change nothing in a pipeline without a spacy-weak component.
"""

import copy
from collections.abc import Callable
from functools import wraps
from typing import Any

from spacy.language import Language
from spacy.vocab import Vocab

from .doc_annotation import check_cats_keys, is_weak_textcat

# Each standalone wheel has a copy of this module, so the flag is stored on `Language`.
_INSTALLED_FLAG = "_has_spacy_weak_hooks"


def install_language_hooks() -> None:
    """Wrap `to_disk`, `to_bytes` and `create_pipe_from_source`, once per process."""
    if getattr(Language, _INSTALLED_FLAG, False):
        return
    setattr(Language, _INSTALLED_FLAG, True)
    for name, wrap in (
        ("to_disk", _wrap_serializer),
        ("to_bytes", _wrap_serializer),
        ("create_pipe_from_source", _wrap_sourcing),
    ):
        setattr(Language, name, wrap(getattr(Language, name)))


def _wrap_serializer(serialize: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `serialize` so that it omits the words of processed texts from the vocabulary.

    This applies only to a pipeline that consists of spacy-weak components.
    """

    @wraps(serialize)
    def serialize_without_text_strings(nlp: Language, *args: Any, **kwargs: Any) -> Any:
        """Serialize `nlp`, omitting text strings if all its components are spacy-weak's."""
        # Another component may need any string, for example to resolve the hash of a label.
        if nlp.components and all(is_weak_textcat(pipe) for _, pipe in nlp.components):
            nlp = copy.copy(nlp)
            nlp.vocab = _copy_without_text_strings(nlp.vocab)
        return serialize(nlp, *args, **kwargs)

    return serialize_without_text_strings


def _copy_without_text_strings(vocab: Any) -> Vocab:
    """Return a copy of `vocab` with only its lookups, its vectors and the vectors' strings."""
    vocab_copy: Any = Vocab(lookups=vocab.lookups)
    # The `vectors` setter would copy all strings, and rebind the live vectors to the copy.
    vocab_copy._vectors = vocab.vectors
    for key in getattr(vocab.vectors, "key2row", ()):
        if key in vocab.strings:
            vocab_copy.strings.add(vocab.strings[key])
    return vocab_copy


def _wrap_sourcing(create_pipe: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `create_pipe` so that it first checks for conflicting keys in `doc.cats`."""

    @wraps(create_pipe)
    def create_checked_pipe(nlp: Language, source_name: str, source: Any, *, name: str) -> Any:
        """Check a sourced component for conflicting keys in `doc.cats`, then create it."""
        # spaCy reports an invalid `source` or `source_name` itself.
        if isinstance(source, Language) and source_name in source.component_names:
            check_cats_keys(nlp, name, source.get_pipe(source_name))
        return create_pipe(nlp, source_name, source, name=name)

    return create_checked_pipe
