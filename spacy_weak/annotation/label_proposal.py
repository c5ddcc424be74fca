"""The labels of a `weak teach` that was given none: an earlier run's, or else discovered ones."""

from dataclasses import replace
from pathlib import Path

from ..discovery.discover import discover_label_clusters
from ..discovery.label_cluster import OTHER_NAME
from ..errors import InputError
from ..labels import LabelSet, normalize_name
from ..pipeline.builder import PipelineBuilder
from ..utils.formatting import format_count
from ..utils.progress import log_message
from .label_store import LabelsFile, read_saved_labels


def add_placeholder_labels(builder: PipelineBuilder) -> PipelineBuilder:
    """Return a builder whose pipeline can be built, and so validated, before the discovery."""
    return replace(builder, settings=builder.settings | {"labels": ["label 1", "label 2"]})


def resume_labels(path: Path, sheet_path: Path, settings: LabelSet) -> LabelsFile | None:
    """Return the labels file of an earlier run, or None if there was no such run.

    settings (LabelSet): Supplies `exclusive` and `other`.
    """
    if path.exists():
        labels, _ = read_saved_labels(path, settings)
        log_message(f"Resuming with the labels in {path}.")
        return LabelsFile(path, labels)
    if sheet_path.exists():
        raise InputError(
            f"Expected the labels of the answers in '{sheet_path}', but '{path}' does not exist. "
            "Pass them with --labels, or choose another output directory to discover new labels."
        )
    return None


def discover_initial_labels(
    builder: PipelineBuilder,
    texts: list[str],
    settings: LabelSet,
    *,
    label_count: int | None,
    seed: int,
    device: str | None,
) -> LabelSet:
    """Discover labels in `texts`, with the encoder and language of the fit that follows.

    settings (LabelSet): Supplies `exclusive` and `other`.
    """
    result = discover_label_clusters(
        texts,
        label_count=label_count,
        lang=builder.build().lang,
        encoder=builder.load_component_settings().get("model", {}).get("encoder"),
        seed=seed,
        device=device,
    )
    records = result.to_records()
    if settings.other is not None or not settings.exclusive:
        # These settings already provide for the texts that fit no discovered label.
        reserved_names = {OTHER_NAME, normalize_name(settings.other or OTHER_NAME)}
        records = [item for item in records if normalize_name(item["name"]) not in reserved_names]
    # A stated share would hold a label to its cluster's size, whatever the user answers.
    records = [record | {"share": None} for record in records]
    log_message(f"Discovered {format_count(len(records), 'label')}, to review on the page.")
    return LabelSet.parse(records, settings.exclusive, settings.other)
