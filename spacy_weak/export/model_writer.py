"""Writing a fitted component as the model files of a standalone wheel."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import srsly
from spacy.language import Language

from ..errors import InputError, format_values
from ..inference.standalone import file_names
from ..inference.standalone.file_names import add_set_prefix
from ..models.exported_weights import PACKAGE_HINT, ExportedWeights
from ..pipeline.component import WeakTextCategorizer
from ..pipeline.license_notices import NOTICES_FILE, QUANTIZED_WEIGHTS, write_notices
from ..pipeline.loading import find_textcats
from ..pipeline.prediction.table_predictor import list_meta_fields

# The licence that a user may put in a pipeline's directory.
USER_LICENSE_FILE = "LICENSE"
# A label's other keys are used only in a fit, and may quote the user's texts.
_LABEL_KEYS = ("name", "parents", "patterns")
_META_KEYS = ("description", "author", "email", "url", "license", "sources")


def get_export_kinds(nlp: Language) -> list[str]:
    """Return the type of standalone model of each label set: an encoder or a lookup table.

    Raise InputError if the pipeline has other components, reads metadata, or has a model that
    cannot be exported.
    """
    other_names = [
        name for name, pipe in nlp.components if not isinstance(pipe, WeakTextCategorizer)
    ]
    if other_names:
        raise InputError(
            f"Expected only weak_textcat, but got {format_values(other_names)} too. {PACKAGE_HINT}."
        )
    textcats = find_textcats(nlp)
    if meta_fields := list_meta_fields(nlp):
        raise InputError(
            "Expected a model that reads texts alone, but this one also reads the metadata "
            f"{format_values(meta_fields)}. {PACKAGE_HINT}, or train it without --meta-column."
        )
    return [textcat.model.get_export_kind(textcat.label_set, textcat.lang) for textcat in textcats]


def write_model(directory: Path, nlp: Language, name: str, version: str) -> None:
    """Create `directory`, and write each label set's files, the metadata and the licences."""
    directory.mkdir(parents=True)
    textcats = find_textcats(nlp)
    encoders = []
    for index, (textcat, kind) in enumerate(zip(textcats, get_export_kinds(nlp), strict=True)):
        weights = textcat.model.export_weights()
        settings = _build_settings(textcat, kind) | weights.settings
        if len(textcats) > 1 and index == 0:
            settings["components"] = [textcat.name for textcat in textcats]
        encoders.append(_describe_encoder(weights))
        if (encoder_index := encoders.index(encoders[-1])) == index:
            _write_encoder(directory, weights, index)
        else:
            settings["encoder_index"] = encoder_index
        _write_arrays(directory / add_set_prefix(file_names.WEIGHTS, index), textcat, weights)
        srsly.write_json(directory / add_set_prefix(file_names.SETTINGS, index), settings)

    meta = {key: nlp.meta[key] for key in _META_KEYS if nlp.meta.get(key)}
    meta |= {"lang": textcats[0].lang, "name": name, "version": version}
    srsly.write_json(directory / file_names.META, meta)
    for file_name in (NOTICES_FILE, USER_LICENSE_FILE):
        if nlp.path and (nlp.path / file_name).is_file():
            shutil.copyfile(nlp.path / file_name, directory / file_name)
    for textcat in textcats:
        write_notices(directory, textcat.model, QUANTIZED_WEIGHTS)


def _describe_encoder(weights: ExportedWeights) -> list[Any]:
    """Return a value that is equal for label sets that can share their encoder's files."""
    projections = [
        array.tobytes() for key, array in weights.arrays.items() if key.startswith("projections.")
    ]
    return [weights.tokenizer, weights.graphs, weights.settings.get("encoder"), projections]


def _write_encoder(directory: Path, weights: ExportedWeights, set_index: int) -> None:
    """Write the tokenizer and the ONNX graphs of the label set at `set_index`."""
    tokenizer_path = directory / add_set_prefix(file_names.TOKENIZER, set_index)
    tokenizer_path.write_text(weights.tokenizer, "utf-8")
    for number, graph in enumerate(weights.graphs, 1):
        (directory / add_set_prefix(file_names.GRAPH.format(number), set_index)).write_bytes(graph)


def _write_arrays(path: Path, textcat: WeakTextCategorizer, weights: ExportedWeights) -> None:
    """Write the arrays of `weights`, and those that select passages, as a safetensors file."""
    arrays = dict(weights.arrays)
    if textcat.text_scorer.passages:
        arrays["names.weights"] = textcat.text_scorer.zero_shot_scorer.weights
        arrays["names.bias"] = textcat.text_scorer.zero_shot_scorer.bias
    arrays = {key: np.ascontiguousarray(array) for key, array in arrays.items()}
    path.write_bytes(safetensors.numpy.save(arrays))


def _build_settings(textcat: WeakTextCategorizer, export_kind: str) -> dict[str, Any]:
    """Return the entries of the exported settings.json that are common to both export kinds."""
    label_set = textcat.label_set.to_dict()
    label_set["labels"] = [
        {key: label[key] for key in _LABEL_KEYS if key in label} for label in label_set["labels"]
    ]
    settings = {
        "format_version": file_names.FORMAT_VERSION,
        "kind": export_kind,
        "lang": textcat.lang,
        "label_set": label_set,
        "columns": textcat.label_set.to_model_order().names,
        "min_score": textcat.min_score,
    } | textcat.text_scorer.to_dict()
    if textcat.label_prefix:
        settings["label_prefix"] = textcat.label_prefix
    if textcat.spans_key:
        settings["spans_key"] = textcat.spans_key
    return settings
