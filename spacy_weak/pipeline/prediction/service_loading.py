"""Loading a pipeline or an export for `weak serve`."""

from functools import partial
from importlib.util import find_spec
from pathlib import Path

import spacy

from ...errors import InputError, format_error
from ...inference.serving.service import PredictionService
from ...inference.standalone import file_names
from ...inference.standalone.serving import load_export_service
from ...inference.standalone.settings import read_settings
from ...pairs import join_pair
from ..loading import find_textcats, load_pipeline, score_label_sets


def load_service(
    model: str, *, device: str | None, min_score: float | None, label_set: str | None
) -> PredictionService:
    """Load `model`, which is a pipeline or an export, as a directory or an installed package."""
    if directory := _find_export_directory(model):
        if device not in (None, "cpu"):
            raise InputError(
                f"Expected no --device for an export, which runs on the CPU, but got {device!r}. "
                "Omit it, or serve the pipeline."
            )
        return _load_export(directory, min_score, label_set)
    nlp = load_pipeline(model, device, min_score, label_set)
    textcats = find_textcats(nlp)
    pair_count = sum(textcat.model.reads_pairs for textcat in textcats)
    if 0 < pair_count < len(textcats):
        raise InputError(
            "Expected label sets that all classify pairs or all classify single texts, but got "
            "both. Choose one with --label-set."
        )
    score = partial(score_label_sets, nlp)
    return PredictionService(textcats, score, join_pair if pair_count else None)


def _find_export_directory(model: str) -> Path | None:
    """Return the directory of the model files if `model` is an export, and otherwise None."""
    path = Path(model)
    if model.isidentifier() and spacy.util.is_package(model) and not path.exists():
        spec = find_spec(model)
        path = Path(spec.origin).parent if spec and spec.origin else path
    directories = (path, path / file_names.MODEL_DIRECTORY)
    return next((item for item in directories if (item / file_names.SETTINGS).is_file()), None)


def _load_export(
    directory: Path, min_score: float | None, label_set: str | None
) -> PredictionService:
    """Load the model files in `directory`. Raise `InputError` if they are newer or damaged."""
    try:
        if (version := read_settings(directory)["format_version"]) != file_names.FORMAT_VERSION:
            raise ValueError(f"its format_version is {version!r:.20}")
        return load_export_service(directory, min_score, label_set)
    except InputError:
        raise
    # ONNX Runtime, safetensors and tokenizers each raise their own types for a damaged file.
    except Exception as error:
        raise InputError(
            f"Expected the files of `weak export`, but could not open '{directory}': "
            f"{format_error(error)}. Export the pipeline again."
        ) from error
