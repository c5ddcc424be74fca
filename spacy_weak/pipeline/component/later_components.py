"""The link from a component to those after it, with which it shares each text's encoding."""

import weakref
from collections.abc import Iterator
from typing import Any

from spacy.language import Language


class LaterComponents:
    """The enabled components of the same class that follow `component` in `nlp`, at any time.

    It keeps neither alive. It is pickled as a list, so that worker processes share encodings too.
    """

    def __init__(self, nlp: Language, component: Any) -> None:
        self._get_nlp = weakref.ref(nlp)
        self._get_component = weakref.ref(component)

    def __iter__(self) -> Iterator[Any]:
        nlp, component = self._get_nlp(), self._get_component()
        is_later = False
        for _, pipe in nlp.pipeline if nlp else ():
            if is_later and isinstance(pipe, type(component)):
                yield pipe
            is_later = is_later or pipe is component

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)
