"""Loading sentence-transformers modules and prefixes from a checkpoint."""

import shutil

import numpy as np
import pytest
import safetensors.torch
import srsly
import torch

from spacy_weak.encoders.sentence_encoder import ENGLISH_ENCODER, SentenceEncoder
from spacy_weak.errors import InputError
from spacy_weak.utils.arrays import normalize_l2

CPU = torch.device("cpu")
TANH = {"activation_function": "torch.nn.modules.activation.Tanh"}


def load_encoder(directory):
    return SentenceEncoder.load(str(directory), None, 128, 8)


def copy_with_modules(
    tiny_encoder_path, directory, *modules, package="sentence_transformers.models"
):
    """Copy the encoder to `directory`, with a modules.json of (class name, config) `modules`."""
    shutil.copytree(tiny_encoder_path, directory, dirs_exist_ok=True)
    entries = [{"type": f"{package}.{class_name}", "path": class_name} for class_name, _ in modules]
    srsly.write_json(directory / "modules.json", entries)
    for class_name, config in modules:
        (directory / class_name).mkdir()
        srsly.write_json(directory / class_name / "config.json", config)
    return directory


@pytest.mark.parametrize(
    ("normalize", "residual", "width", "truncate_dim"),
    [(True, False, 8, None), (False, True, 32, None), (False, True, 8, None), (False, False, 8, 3)],
)
def test_saved_encoder_applies_every_module(
    tiny_encoder_path, tmp_path, normalize, residual, width, truncate_dim
):
    modules = [("Pooling", {}), ("Dense", TANH | {"use_residual": residual})]
    if normalize:
        modules.insert(1, ("Normalize", {}))
    copy_with_modules(tiny_encoder_path, tmp_path, *modules)
    srsly.write_json(tmp_path / "config_sentence_transformers.json", {"truncate_dim": truncate_dim})
    weight, residual_weight = (
        torch.randn(2, width, 32, generator=torch.Generator().manual_seed(0)) / 3
    )
    weights = {"linear.weight": weight} | (
        {"residual.weight": residual_weight} if width != 32 else {}
    )
    safetensors.torch.save_file(weights, tmp_path / "Dense" / "model.safetensors")
    encoder = SentenceEncoder.from_dict(
        srsly.msgpack_loads(srsly.msgpack_dumps(load_encoder(tmp_path).to_dict()))
    )

    ids = encoder.transformer.tokenize_for_classification(["goal"], 9).sequences
    step = encoder.transformer.start_encoding(ids, lambda states: states.mean(axis=1), CPU)
    (pooled,) = step([0])
    inputs = normalize_l2(pooled) if normalize else pooled
    expected = np.tanh(weight.numpy() @ inputs)
    if residual:
        expected += inputs if width == 32 else residual_weight.numpy() @ inputs
    assert encoder.encode(["goal"], CPU)[0] == pytest.approx(
        normalize_l2(expected[:truncate_dim]), abs=1e-5
    )


@pytest.mark.parametrize(
    ("modules", "message"),
    [
        ([("Normalize", {}), ("Pooling", {})], "Normalize before Pooling"),
        ([("Dense", TANH), ("Pooling", {})], "Dense before Pooling"),
        ([("Dense", TANH | {"module_input_name": "token_embeddings"})], "token_embeddings"),
        ([("Transformer", {})], "subdirectory"),
    ],
)
def test_unsupported_module_layout_raises(tiny_encoder_path, tmp_path, modules, message):
    with pytest.raises(InputError, match=message):
        load_encoder(copy_with_modules(tiny_encoder_path, tmp_path, *modules))


def test_third_party_module_raises(tiny_encoder_path, tmp_path):
    with pytest.raises(InputError, match=r"custom\.Pooling"):
        load_encoder(
            copy_with_modules(tiny_encoder_path, tmp_path, ("Pooling", {}), package="custom")
        )


@pytest.mark.parametrize(
    ("card", "prefix"),
    [("# Multilingual-E5-base", "query: "), ("# Mine\nIt beats e5-base.", "")],
)
def test_e5_copy_is_detected_by_model_card(tiny_encoder_path, tmp_path, card, prefix):
    (copy_with_modules(tiny_encoder_path, tmp_path) / "README.md").write_text(card)
    assert load_encoder(tmp_path).pooling_config.prefix == prefix


@pytest.mark.slow
@pytest.mark.network
def test_e5_copy_is_detected_by_weights(tmp_path):
    default = load_encoder(ENGLISH_ENCODER)
    default.transformer.build(torch.float16).save_pretrained(tmp_path)
    default.transformer.tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert load_encoder(tmp_path).pooling_config.prefix == "query: "
