"""The sentences of a fit's report: recommendations and warnings."""

from collections.abc import Sequence

from ..algorithms.pseudo_labels import Diagnosis
from ..errors import format_values
from ..features.boilerplate_detection import BoilerplatePhrase
from ..utils.formatting import escape_control_characters, format_count

_MAX_LISTED_ITEMS = 5
_MAX_PHRASE_CHARACTERS = 70
_MIN_TEXTS_PER_LABEL = 15
_MIN_AGREEMENT = 0.55
_MEASURE_HINT = "check 100 random texts with `weak review --purpose measure`"
_ADVICE_BY_VERDICT = {
    "reliable": f"Most texts should have the right label. To be sure, {_MEASURE_HINT}.",
    "check": f"Many texts may have the wrong label. Before you use the results, {_MEASURE_HINT}.",
    "unreliable": "Do not use the results yet. Give each label a description, or label some "
    "texts with `weak teach`.",
}
_ADVICE_AFTER_MEASURING = (
    "If that is too low, label more texts with `weak teach`, and describe or merge the labels "
    "that are confused. To see which labels are wrong most often, use `weak evaluate`."
)


def get_verdict_title(verdict: str, is_measured: bool) -> str:
    """Return the words for `verdict`. The value "check" alone could be read as a tick mark."""
    if verdict != "check":
        return verdict
    return "use with care" if is_measured else "needs checking"


def describe_verdict(verdict: str, is_measured: bool) -> str:
    """Return the recommended next step. A measured accuracy takes precedence over `verdict`."""
    return _ADVICE_AFTER_MEASURING if is_measured else _ADVICE_BY_VERDICT[verdict]


def describe_diagnosis(
    diagnosis: Diagnosis | None, example_count: int, *, is_complete: bool
) -> list[str]:
    """Return the method's reasons against "reliable". `expected_accuracy` is never shown.

    is_complete (bool): Whether every text has exactly one named label. If not, the diagnosis
        covers only the top named label, and "check" does not imply weak evidence.
    """
    if diagnosis is None:
        return ["This kind of fit cannot assess its own quality."]
    if diagnosis.verdict == "reliable":
        return []
    reasons = []
    if is_complete or diagnosis.verdict == "unreliable":
        reasons.append(
            "The evidence for the predicted labels is weak or inconsistent. This is a heuristic, "
            "not a measurement."
        )
    if (agreement := diagnosis.teacher_agreement) is not None and agreement < _MIN_AGREEMENT:
        reasons.append(
            f"Agreement between the teacher and the label names is only {agreement:.0%} on a "
            "sample, so the names may not say enough about what sets the labels apart."
        )
    if (accuracy := diagnosis.example_accuracy) is not None and accuracy < _MIN_AGREEMENT:
        # An incomplete diagnosis may omit examples, and scores only their top label.
        reasons.append(
            f"Cross-validated accuracy on your {format_count(example_count, 'example')} is only "
            f"{accuracy:.0%}. This describes those examples, not the corpus."
            if is_complete
            else "In cross-validation, many of your examples did not get their own label."
        )
    return reasons


def describe_unchecked(named_labels: Sequence[str], other: str | None) -> str:
    """Return the warning for a fit that also decides whether a text has a named label at all.

    other (str | None): The label of the remaining texts, or None if labels are not exclusive.
    """
    subject = repr(named_labels[0]) if len(named_labels) == 1 else "each named label"
    decision = "have no label, or several" if other is None else f"belong to {other!r:.200}"
    return (
        f"The texts and share of {subject:.200} are unchecked: the fit cannot tell how well it "
        f"decides which texts {decision}. Fill in a sheet from `weak review --purpose measure`, "
        "and `weak evaluate` measures how often each label is right, and its true share."
    )


def describe_corpus_size(texts_per_label: float) -> list[str]:
    """Return a warning if `texts_per_label` is too low for self-training."""
    if texts_per_label >= _MIN_TEXTS_PER_LABEL:
        return []
    return ["There are too few texts per label to learn much from. More would help."]


def describe_names(uninformative_labels: list[str], duplicate_labels: list[list[str]]) -> list[str]:
    """Return warnings about names that carry no meaning, and groups of names that mean the same."""
    warnings = []
    if uninformative_labels:
        warnings.append(
            f"Nothing tells what texts belong to {format_values(uninformative_labels)}, so those "
            "labels are guesses. Give each a description or a few examples."
        )
    for names in duplicate_labels[:_MAX_LISTED_ITEMS]:
        warnings.append(
            f"The names {format_values(names)} mean the same, so they split one class. Merge "
            "them, or give each a description of what sets it apart."
        )
    return warnings


def describe_label_issues(issue_count: int) -> str:
    """Return the warning for examples that the fit treated as unlabelled."""
    return (
        f"Ignored the label of {format_count(issue_count, 'example')}, because the other examples "
        "contradict it. See the HTML report, or `report.label_issues`. If such a label is right, "
        "add similar examples or a pattern."
    )


def describe_fields(field_weights: dict[str, float]) -> str:
    """List the metadata fields that the fit used, by decreasing weight, and the unused ones."""
    ranked = sorted(field_weights, key=lambda name: -field_weights[name])
    sentences = []
    if used := [name for name in ranked if field_weights[name]]:
        sentences.append(f"Metadata used, most first: {format_values(used)}.")
    if unused := [name for name in ranked if not field_weights[name]]:
        sentences.append(f"Metadata not used: {format_values(unused)}.")
    return " ".join(sentences)


def describe_ignored(phrases: Sequence[BoilerplatePhrase]) -> str:
    """List the first few boilerplate phrases, each with the share of texts that contain it."""
    lines = ["Ignored as boilerplate, unless you pass --no-clean:"]
    for phrase in phrases[:_MAX_LISTED_ITEMS]:
        text = phrase.text
        if len(text) > _MAX_PHRASE_CHARACTERS:
            text = f"{text[:_MAX_PHRASE_CHARACTERS]}…"
        lines.append(f"  {phrase.share:6.1%}  {escape_control_characters(text)}")
    if len(phrases) > _MAX_LISTED_ITEMS:
        lines.append(f"  and {len(phrases) - _MAX_LISTED_ITEMS} more")
    return "\n".join(lines)


def describe_empty(names: Sequence[str]) -> str:
    """Return the warning for labels that almost no text received."""
    return (
        f"Found almost nothing for {format_values(names)}. If the corpus has such texts, reword "
        "the name, or add a description or keywords. If they are rare, set the label's `share`."
    )


def describe_dominant(names: Sequence[str]) -> str:
    """Return the warning for labels that nearly every text received."""
    return (
        f"Nearly all texts got {format_values(names)}. A name that is too broad can take other "
        "labels' texts: reword it, or add descriptions. If this is expected, set the label's "
        "`share`."
    )
