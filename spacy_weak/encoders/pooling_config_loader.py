"""Loading a `PoolingConfig` from a checkpoint's sentence-transformers files."""

import hashlib
import json
import re
from dataclasses import replace
from typing import Any

import safetensors.torch

from ..errors import InputError, format_error, format_values
from ..inference.pooling import (
    ACTIVATIONS,
    NORMALIZE,
    POOLINGS,
    RESIDUAL,
    PoolingConfig,
    Projection,
)
from .checkpoint import MODEL_CARD_FILENAME, Checkpoint
from .transformer import Transformer

_MODULE_TYPES = ("Transformer", "Pooling", "Dense", "Normalize")
# E5 checkpoints state their prefix only in their model cards.
_E5_NAME = re.compile(r"(?<![a-z0-9])e5[-_](small|base|large)(?!.*instruct)", re.IGNORECASE)
# A card's first `name` and its title.
_CARD_NAMES = re.compile(r"^(?:- name:|#+) (.+)", re.MULTILINE)
# Hashes of the first layer norm's weights, in float16, of e5-small-v2, -base-v2 and -large-v2.
_E5_WEIGHT_HASHES = ("bb1eb6e47939955f", "58ac8fee97a76066", "59727adc5ca8d22c")


def read_pooling_config(
    checkpoint: Checkpoint, transformer: Transformer, prefix: str | None
) -> PoolingConfig:
    """Read the checkpoint's pooling settings. Without any, use mean pooling.

    prefix (str | None): The text to prepend to each input, or None for the checkpoint's default.
    """
    modules = _read_json(checkpoint, "modules.json")

    def read_settings(filename: str) -> dict[str, Any]:
        """Parse a JSON settings file, or return `{}`. Download it only with modules.json."""
        # Without modules.json, a file that is not already local is not worth a hub request.
        if modules or checkpoint.read_text(filename):
            return _read_json(checkpoint, filename) or {}
        return {}

    input_settings = read_settings("sentence_bert_config.json")
    model_settings = read_settings("config_sentence_transformers.json")
    pooling, projections = _read_modules(checkpoint, modules or [])
    if prefix is None:
        prefix = _get_default_prefix(checkpoint, transformer, model_settings)
    config = PoolingConfig(
        prefix=prefix,
        poolings=_parse_pooling_modes(checkpoint.name, pooling),
        pool_prefix=pooling.get("include_prompt", True),
        lower_case=input_settings.get("do_lower_case", False),
        max_tokens=input_settings.get("max_seq_length"),
        projections=projections,
        truncate_dim=model_settings.get("truncate_dim"),
    )
    return convert_projections_to_float32(config)


def convert_projections_to_float32(config: PoolingConfig) -> PoolingConfig:
    """Return `config` with its projection weights in float32, because numpy lacks bfloat16."""

    def convert_weights(data: bytes) -> bytes:
        tensors = safetensors.torch.load(data)
        return safetensors.torch.save({key: value.float() for key, value in tensors.items()})

    projections = [(name, data and convert_weights(data)) for name, data in config.projections]
    return replace(config, projections=projections)


def _parse_pooling_modes(encoder_name: str, config: dict[str, Any]) -> list[str]:
    """Return the modes in a Pooling module's `config`, by default mean. Reject unknown modes."""
    # Older files have one flag per mode, such as pooling_mode_cls_token.
    flagged_modes = [
        mode
        for mode in POOLINGS
        if any(config.get(f"pooling_mode_{mode}{suffix}") for suffix in ("", "_token", "_tokens"))
    ]
    setting = config.get("pooling_mode") or flagged_modes or "mean"
    modes = [setting] if isinstance(setting, str) else list(setting)
    for mode in modes:
        if mode not in POOLINGS:
            raise _build_unsupported_error(encoder_name, mode, list(POOLINGS))
    return modes


def _read_modules(
    checkpoint: Checkpoint, modules: list[Any]
) -> tuple[dict[str, Any], list[Projection]]:
    """Return the sentence-transformers Pooling config, and the Dense projections after it.

    `modules` is the content of modules.json. An invalid module order raises an InputError.
    """
    module_types = [_get_module_type(checkpoint.name, module) for module in modules]
    pooling: dict[str, Any] = {}
    projections = []
    for index, (module_type, module) in enumerate(zip(module_types, modules, strict=True)):
        config_filename = f"{module['path']}/config.json"
        later_types = module_types[index + 1 :]
        if module_type != "Transformer" and "Pooling" in later_types:
            raise _build_layout_error(checkpoint.name, f"has {module_type} before Pooling")
        if module_type == "Transformer" and (index or module["path"]):
            raise _build_layout_error(checkpoint.name, "has a Transformer in a subdirectory")
        if module_type == "Pooling":
            pooling = json.loads(_read_required_file(checkpoint, config_filename))
        elif module_type == "Dense":
            projections.append(_read_projection(checkpoint, module["path"]))
        # The final vector is always normalized, so a trailing Normalize is redundant.
        elif module_type == "Normalize" and "Dense" in later_types:
            _require_sentence_embedding(
                checkpoint.name, _read_json(checkpoint, config_filename) or {}
            )
            projections.append((NORMALIZE, b""))
    return pooling, projections


def _get_module_type(encoder_name: str, module: dict[str, Any]) -> str:
    """Return the class name of a modules.json entry, or raise an InputError if unsupported."""
    class_name = module["type"].rpartition(".")[2]
    # Another package's class of the same name can behave differently.
    if class_name not in _MODULE_TYPES or not module["type"].startswith("sentence_transformers."):
        supported = [f"sentence_transformers.{name}" for name in _MODULE_TYPES]
        raise _build_unsupported_error(encoder_name, module["type"], supported)
    return class_name


def _get_default_prefix(
    checkpoint: Checkpoint, transformer: Transformer, config: dict[str, Any]
) -> str:
    """Return the checkpoint's default or classification prompt, else "query: " for E5, else ""."""
    prompts = {str(key).lower(): value for key, value in (config.get("prompts") or {}).items()}
    for key in (str(config.get("default_prompt_name")).lower(), "classification"):
        if prompts.get(key):
            return prompts[key]
    return "query: " if _is_e5(checkpoint, transformer) else ""


def _is_e5(checkpoint: Checkpoint, transformer: Transformer) -> bool:
    """Detect an E5 model by its name or, for a renamed copy, its model card or weights."""
    names = [checkpoint.name]
    # A hub model's card is not always downloaded, and its vectors must not depend on that.
    if checkpoint.commit is None:
        names += _CARD_NAMES.findall(checkpoint.read_text(MODEL_CARD_FILENAME))[:2]
        names.append(str(_read_json(checkpoint, "config.json").get("_name_or_path")))
    if any(map(_E5_NAME.search, names)):
        return True
    weight = transformer.load_weights().get("embeddings.LayerNorm.weight")
    if weight is None:
        return False
    return hashlib.sha256(weight.half().numpy().tobytes()).hexdigest()[:16] in _E5_WEIGHT_HASHES


def _read_projection(checkpoint: Checkpoint, module_path: str) -> Projection:
    """Return the activation's name and the serialized weights of a Dense module."""
    config = json.loads(_read_required_file(checkpoint, f"{module_path}/config.json"))
    _require_sentence_embedding(checkpoint.name, config)
    activation = config.get("activation_function", "Tanh").rpartition(".")[2]
    if activation not in ACTIVATIONS:
        raise _build_unsupported_error(checkpoint.name, activation, list(ACTIVATIONS))
    residual = RESIDUAL if config.get("use_residual") else ""
    return activation + residual, _read_required_file(
        checkpoint, f"{module_path}/model.safetensors"
    )


def _require_sentence_embedding(encoder_name: str, config: dict[str, Any]) -> None:
    """Raise an InputError if a module's input or output is not the pooled embedding."""
    for key in ("module_input_name", "module_output_name"):
        if config.get(key) not in (None, "sentence_embedding"):
            raise _build_layout_error(encoder_name, f"has a module with {key}={config[key]!r}")


def _build_layout_error(encoder_name: str, problem: str) -> InputError:
    """Build the error for a checkpoint whose modules.json has an unsupported module sequence."""
    return InputError(
        f"Expected modules.json of the encoder {encoder_name!r} to list Transformer, Pooling, "
        f"then optional Dense or Normalize on the sentence embedding, but it {problem}. "
        "Choose another encoder."
    )


def _build_unsupported_error(encoder_name: str, value: str, supported: list[str]) -> InputError:
    """Build the error for a checkpoint that uses `value` instead of one of `supported`."""
    return InputError(
        f"Expected the encoder {encoder_name!r} to use only {format_values(supported)}, but it "
        f"uses {value!r}. Choose another encoder."
    )


def _read_json(checkpoint: Checkpoint, filename: str) -> Any:
    """Parse the JSON file `filename`, or return None if the checkpoint lacks it."""
    path = checkpoint.get_file_path(filename)
    try:
        return path and json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(
            f"Expected JSON in {filename} of the encoder {checkpoint.name!r}, but it is damaged: "
            f"{format_error(error)}. Download or save the encoder again."
        ) from None


def _read_required_file(checkpoint: Checkpoint, filename: str) -> bytes:
    """Return the bytes of the checkpoint's `filename`, or raise an InputError if it is absent."""
    path = checkpoint.get_file_path(filename)
    if path is None:
        raise InputError(
            f"Expected the encoder {checkpoint.name!r} to contain {filename}, which its "
            "modules.json lists, but it is missing. Download or save the encoder again."
        )
    return path.read_bytes()
