"""The `Label` class, and the parsing of the records that describe labels."""

import re
import reprlib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

from ..errors import InputError, format_values
from ..utils import limits
from ..utils.missing_values import is_missing_value
from .class_priors import parse_share
from .patterns import Pattern, parse_patterns

# Joins the names along a path in a taxonomy.
PATH_SEPARATOR = " > "
# The keys of a label's record, in a labels file and in a saved pipeline.
RECORD_KEYS = (
    "name",
    "description",
    "keywords",
    "prototypes",
    "examples",
    "parents",
    "share",
    "patterns",
    "aliases",
)
LABEL_LIMIT_HINT = "Check that these are the categories, and not the texts."
_CAMEL_CASE = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")


@dataclass(frozen=True)
class Label:
    """A category, with the optional information that the user supplies about it.

    examples (tuple[str, ...]): Real texts with this label, which are gold data.
    prototypes (tuple[str, ...]): Invented texts that are typical of the label. Like the name, they
        only steer the zero-shot scores.
    """

    name: str
    description: str = ""
    keywords: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()
    parents: tuple[str, ...] = ()
    share: float | None = None
    patterns: tuple[Pattern, ...] = field(default=(), hash=False)
    aliases: tuple[str, ...] = ()
    prototypes: tuple[str, ...] = ()

    @property
    def short_name(self) -> str:
        """The name without the path that leads to it."""
        *ancestors, last = split_label_path(self.name)
        parents = {normalize_name(split_label_path(parent)[-1]) for parent in self.parents}
        return last if ancestors and normalize_name(ancestors[-1]) in parents else self.name

    @property
    def phrase(self) -> str:
        """The name as running text: `refundRequest` and `refund_request` are two words."""
        words = _CAMEL_CASE.sub(" ", self.short_name).replace("_", " ")
        return " ".join(words.split()) or self.name

    @property
    def hints(self) -> tuple[str, ...]:
        """The label's keywords, followed by its description."""
        return (*self.keywords, self.description) if self.description else self.keywords

    @property
    def is_name_only(self) -> bool:
        """Whether the label has no keywords, description or prototypes."""
        return not (self.hints or self.prototypes)

    def to_dict(self) -> dict[str, Any]:
        """Serialize the fields that are set. The keys are part of the saved format."""
        record = {
            "name": self.name,
            "description": self.description,
            "keywords": list(self.keywords),
            "prototypes": list(self.prototypes),
            "examples": list(self.examples),
            "parents": list(self.parents),
            "share": self.share,
            "patterns": deepcopy(list(self.patterns)),
            "aliases": list(self.aliases),
        }
        return {key: value for key, value in record.items() if value}


def normalize_name(name: str) -> str:
    """Normalize the case, whitespace and Unicode form of `name`, for comparison."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def split_label_path(name: str) -> list[str]:
    """Split a path such as "Hardware > Printers" into its names."""
    return [part.strip() for part in name.split(PATH_SEPARATOR.strip()) if part.strip()] or [name]


def convert_to_list(labels: Any) -> Any:
    """Convert a collection, such as an array or a column, to a list without its missing values.

    A set is sorted. A list, and anything that is not a collection of labels, is returned as it is.
    """
    is_collection = isinstance(labels, Iterable) and not hasattr(labels, "columns")
    if not is_collection or isinstance(labels, list | tuple | str | bytes | Mapping):
        return labels
    if isinstance(labels, set | frozenset):
        labels = sorted(labels, key=str)
    # `tolist` converts NumPy's scalars to Python's.
    values = labels.tolist() if hasattr(labels, "tolist") else labels
    return [value for value in values if not is_missing_value(value)]


def parse_labels(entries: Sequence[Any]) -> tuple[Label, ...]:
    """Parse names and records. Prefix each child whose name is ambiguous with its parent's name."""
    labels = list(_iter_labels(entries))
    counts = Counter(normalize_name(label.name) for label in labels)
    return tuple(
        replace(label, name=min(label.parents) + PATH_SEPARATOR + label.name)
        if label.parents and counts[normalize_name(label.name)] > 1
        else label
        for label in labels
    )


def _iter_labels(entries: Sequence[Any]) -> Iterator[Label]:
    """Parse `entries` one at a time, and fail as soon as they exceed a size limit."""
    limits.check_limit("`labels`", len(entries), limits.MAX_LABELS, "labels", LABEL_LIMIT_HINT)
    character_count = 0
    for number, entry in enumerate(entries, 1):
        label = _parse_label(entry, number)
        names = (label.name, *label.parents, *label.aliases)
        texts = (*label.hints, *label.prototypes, *label.examples, *map(str, label.patterns))
        character_count += sum(map(len, (*names, *texts)))
        limits.check_limit(
            "`labels`",
            character_count,
            limits.MAX_LABEL_CHARACTERS,
            "characters in all",
            LABEL_LIMIT_HINT,
        )
        yield label


def _parse_label(entry: Any, number: int) -> Label:
    """Parse a name or a record. `number` is its 1-based position, for error messages."""
    record = dict(entry) if isinstance(entry, Mapping) else {"name": entry}
    name = check_text(record.get("name"), f"the name of label {number}")
    if unknown_keys := [key for key in record if key not in RECORD_KEYS]:
        raise InputError(
            f"Expected the keys {format_values(RECORD_KEYS)} in label {name!r}, but got "
            f"{format_values(unknown_keys)}. Rename or remove it."
        )
    description = record.get("description") or ""
    if description:
        check_text(description, f"the description of {name!r}")
    patterns = parse_patterns(record.get("patterns"), name)
    for pattern in patterns:
        if isinstance(pattern, str):
            check_text(pattern, f"each of the patterns of {name!r}")
    return Label(
        name=name,
        description=description,
        keywords=_parse_strings(record, "keywords", name),
        prototypes=_parse_strings(record, "prototypes", name),
        examples=_parse_strings(record, "examples", name),
        parents=_parse_strings(record, "parents", name),
        aliases=_parse_strings(record, "aliases", name),
        share=parse_share(record, name),
        patterns=patterns,
    )


def _parse_strings(record: dict[str, Any], key: str, name: str) -> tuple[str, ...]:
    """Return `record[key]`, which may be one string or a list, as a tuple."""
    values = record.get(key) or []
    if not isinstance(values, list | tuple):
        values = [values]
    return tuple(check_text(value, f"each of the {key} of {name!r}") for value in values)


def check_text(value: Any, subject: str) -> str:
    """Return `value` if it is a non-empty string that a config can store, else raise InputError."""
    if not isinstance(value, str) or not value.strip():
        # A few YAML aliases can make a list whose full repr is exponentially long.
        raise InputError(
            f"Expected {subject} to be text that is not empty, but got {reprlib.repr(value):.80}. "
            "Write it as a string, or remove it."
        )
    if "${" in value:
        raise InputError(
            f"Expected plain text for {subject}, but got {value!r}. A spaCy config reads '${{' as "
            "a variable, so the saved pipeline would not load. Put a space after the '$'."
        )
    return value
