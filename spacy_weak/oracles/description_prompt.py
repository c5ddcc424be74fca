"""The prompts that ask a chat model for the descriptions and prototypes of labels."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from spacy.util import get_lang_class

from ..errors import InputError
from ..features.language_detection import MULTILINGUAL_CODE, get_spacy_code
from ..labels import Label

PROTOTYPE_COUNT = 5
MAX_CONTEXT_LABELS = 200
# `examples` and `patterns` are never in a prompt, because they can quote the corpus.
_MEANING_KEYS = ("name", "parents", "description", "keywords")
_COPIED_KEYS = (*_MEANING_KEYS, "prototypes", "share", "aliases")
_TASK = f"""\
For each label, write:
- "description": one short sentence that is true of a text with this label, and false of a text \
with any of the other labels. State what such a text says or does, without naming other labels.
- "prototypes": a list of {PROTOTYPE_COUNT} invented texts that are typical of this label and fit \
no other. Write them as the real authors would, in one or two sentences each. Vary their subjects \
and wording, and avoid the label's name."""


@dataclass(frozen=True, kw_only=True)
class DescriptionPrompt:
    """What a chat model is told about the task, in addition to the labels.

    about (str): One line on what the texts are, such as "tweets to airlines".
    lang (str | None): The language code of the texts. By default, the language of the labels.
    instructions (str): The user's guidance on what the labels mean.
    """

    about: str = ""
    lang: str | None = None
    instructions: str = ""

    def build_request(self, batch: Sequence[Label], labels: Sequence[Label]) -> str:
        """Return a prompt that asks for the descriptions and prototypes of the labels in `batch`.

        Up to `MAX_CONTEXT_LABELS` other `labels` are listed as context, with siblings first.
        """
        batch_names = {label.name for label in batch}
        batch_parents = {label.parents for label in batch}
        others = [label for label in labels if label.name not in batch_names]
        others.sort(key=lambda label: label.parents not in batch_parents)
        other_names = _to_json([label.name for label in others[:MAX_CONTEXT_LABELS]])
        return self._join_paragraphs(
            _format_records(batch, _MEANING_KEYS),
            f"The classifier also has these labels. Do not describe them: {other_names}"
            if others
            else "",
            'Reply with a JSON list alone, with one object per label: [{"name": "...", '
            '"description": "...", "prototypes": ["..."]}]. Spell each name as it is listed.',
        )

    def build_file_request(self, labels: Sequence[Label], skipped_names: Sequence[str]) -> str:
        """Return an LLM prompt that asks for all `labels` as JSON, with descriptions added.

        It also asks for prototypes, and to leave the labels in `skipped_names` unchanged.
        """
        return self._join_paragraphs(
            _format_records(labels, _COPIED_KEYS),
            f"Add nothing to these labels, but keep them in the list: {_to_json(skipped_names)}"
            if skipped_names
            else "",
            "Reply with the complete JSON list in one code block. Keep every label, and copy "
            'every existing field unchanged. Add "description" and "prototypes" where they are '
            'missing, and no other fields. Never write "${".',
        )

    def _join_paragraphs(self, records: str, exclusions: str, reply_format: str) -> str:
        """Assemble the prompt from these sections, the task, `about` and `instructions`."""
        about = " ".join(self.about.split())
        language = get_language_name(self.lang) or "the language of the labels' names"
        paragraphs = (
            "I am building a text classifier, and need a definition of each of its labels.",
            f"The texts to classify are: {about}" if about else "",
            f"The labels:\n{records}",
            exclusions,
            self.instructions.strip(),
            _TASK,
            f"Write the descriptions and prototypes in {language}.",
            reply_format,
        )
        return "\n\n".join(filter(None, paragraphs))


def get_language_name(lang: str | None) -> str | None:
    """Return the name of a language, such as "German" for "de".

    Return None if `lang` is unset or multilingual. An unknown code raises an InputError.
    """
    if not lang or lang == MULTILINGUAL_CODE:
        return None
    try:
        return get_lang_class(get_spacy_code(lang.lower())).__name__
    except ImportError:
        raise InputError(
            f"Expected `lang` to be a language code such as 'de', but got {lang!r:.60}. "
            "Correct it, or omit it."
        ) from None


def _format_records(labels: Iterable[Label], keys: Sequence[str]) -> str:
    """Return a JSON list with one line per label, which has those of `keys` that are set."""
    lines = [
        _to_json({key: record[key] for key in keys if key in record})
        for record in map(Label.to_dict, labels)
    ]
    return "[\n" + ",\n".join(lines) + "\n]"


def _to_json(value: object) -> str:
    """Serialize `value` as JSON, without escaping non-ASCII characters."""
    return json.dumps(value, ensure_ascii=False)
