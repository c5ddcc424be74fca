"""Pipelines and output files that cover every saved key, built through the public interface.

Run this module with a released version installed to write its fixture archive:

    PYTHONPATH=tests/helpers python tests/formats/format_samples.py tests/saved/format-N.zip
"""

import csv
import json
import shutil
import sys
import tempfile
from pathlib import Path

import safetensors.numpy
import spacy
import srsly
import tiny_models
from support import LABELS, MIXED, PROBES, make_corpus, make_model_config, make_nlp

MODEL_NAMES = (
    "Cascade",
    "EncoderNgrams",
    "WordPieces",
    "SeveralViews",
    "TunedTransformer",
    "Pairs",
)
SIGNATURE = "It is an example of this text about a topic"
ROWS = list(dict(make_corpus((200, 200, 200))).items())
EXAMPLE = ("the referee with a purple umbrella", "sports")
LABEL_RECORDS = [
    {"name": "sports", "description": "a match", "keywords": ["goal"], "aliases": ["games"]},
    {"name": "cooking", "examples": ["bake the onion soup"], "share": 0.33, "prototypes": ["soup"]},
    {"name": "weather", "patterns": ["coach fog", [{"LOWER": "code"}, {"IS_DIGIT": True}]]},
]
PAIRS = [(text, f"This example is {LABELS[index % 3]}.") for index, (text, _) in enumerate(ROWS)]
TEST_TEXTS = [
    *PROBES,
    *MIXED,
    f"the goal and the oven\n{SIGNATURE}",
    "<p>soup &amp; <b>code 17</b></p>",
    "The goal. " + "An umbrella is purple. " * 60,
    " ",
]


def fit_sample_pipeline(model_name, encoder_path, masked_model_path, nli_model_path):
    """Fit a pipeline that uses every optional part that its model can save."""
    if model_name == "Pairs":
        model = {"@architectures": "spacy-weak.Pairs.v1", "encoder": nli_model_path}
        nlp, textcat = make_nlp(labels=["entailment", "not entailment"], model=model)
        textcat.fit(PAIRS[:60])
        return nlp
    model = make_model_config(model_name, encoder_path, masked_model_path)
    if model_name == "Cascade":
        model["tolerance"] = 0.05
    nlp, textcat = make_nlp(labels=LABEL_RECORDS, model=model)
    texts = [f"{text}\n{SIGNATURE}" for text, _ in ROWS]
    meta = [{"author": label} for _, label in ROWS] if model_name == "EncoderNgrams" else None
    textcat.fit(texts, examples=[EXAMPLE], meta=meta)
    return nlp


def predict_test_scores(nlp):
    """Return the scores of `TEST_TEXTS`, each with an author and a second text."""
    docs = [nlp.make_doc(text) for text in TEST_TEXTS]
    for doc in docs:
        doc.user_data["meta"] = {"author": "cooking"}
        doc._.text_pair = "This example is sports."
    return [list(doc.cats.values()) for doc in nlp.pipe(docs)]


def list_key_paths(value, prefix=""):
    """Return the sorted dotted paths of all keys in JSON data, or in nested msgpack data."""
    if isinstance(value, bytes):
        try:
            value = srsly.msgpack_loads(value)
        except Exception:
            return []
    paths = set()
    if isinstance(value, dict):
        for key, item in value.items():
            path = f"{prefix}{'LABEL' if key in LABELS else key}"
            paths |= {path, *list_key_paths(item, f"{path}.")}
    elif isinstance(value, list | tuple):
        paths.update(path for item in value for path in list_key_paths(item, prefix))
    return sorted(paths)


def list_pipeline_keys(directory):
    """Return the keys of a saved component, without those that spacy-transformers owns."""
    component_directory = directory / "weak_textcat"
    model = srsly.read_msgpack(component_directory / "model")
    node_names = [node["name"] for node in model["nodes"]]
    is_ours = [name not in ("transformer", "hf-pytorch") for name in node_names]
    keys = list_key_paths(srsly.read_json(component_directory / "cfg"), "cfg.")
    for section in ("attrs", "params", "shims"):
        for name, values, include in zip(node_names, model[section], is_ours, strict=True):
            if include:
                keys += list_key_paths(values, f"{name}.{section}.")
    return sorted(set(keys))


def list_export_keys(directory):
    """Return the file names, settings keys and array names of an exported model."""
    model_directory = directory / "model"
    return [
        *sorted(path.name for path in model_directory.iterdir()),
        *list_key_paths(srsly.read_json(model_directory / "settings.json"), "settings."),
        *sorted(safetensors.numpy.load_file(model_directory / "weights.safetensors")),
    ]


def list_output_keys(run_command, model_directory, output_directory):
    """Run each command that writes a sheet or JSON, and return the keys of each output."""
    corpus, sheet = output_directory / "corpus.csv", output_directory / "sheet.csv"
    with corpus.open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *ROWS[:200], ("goal match", "cooking")])
    scores, predictions, prepared = (
        output_directory / name for name in ("scores.json", "predictions.jsonl", "prepared.jsonl")
    )
    run_command("weak", "review", model_directory, corpus, sheet, "--purpose", "measure")
    run_command("weak", "predict", model_directory, corpus, predictions)
    run_command("weak", "prepare", corpus, prepared)
    options = ["--output", scores, "--target-accuracy", 0.8, "--against", model_directory]
    run_command("weak", "evaluate", model_directory, corpus, *options)
    explanation = run_command("weak", "explain", model_directory, PROBES[0], "--json")
    return {
        "sheet": sheet.read_text("utf-8-sig").splitlines()[0].split(","),
        "evaluate": list_key_paths(srsly.read_json(scores)),
        "predict": list_key_paths(list(srsly.read_jsonl(predictions))),
        "prepare": list_key_paths(list(srsly.read_jsonl(prepared))),
        "explain": list_key_paths(json.loads(explanation.splitlines()[-1])),
    }


def list_report_keys(encoder_path):
    """Return the keys of `FitReport.to_dict` for a fit with boilerplate and an oracle."""
    gold_labels = {f"{text}\n{SIGNATURE}": label for text, label in ROWS}
    report = make_nlp(encoder_path)[1].fit(
        list(gold_labels), oracle=lambda texts: [gold_labels[text] for text in texts], budget=30
    )
    # The keys of `stages` are the titles of the stages that happened to run.
    return list_key_paths(report.to_dict() | {"stages": {}})


def write_fixture_archive(archive_path):
    """Save a pipeline for each model, with its scores, in a zip archive."""
    with tempfile.TemporaryDirectory() as temporary:
        checkpoints, pipelines = Path(temporary, "checkpoints"), Path(temporary, "pipelines")
        encoder_path = tiny_models.build_encoder(checkpoints / "encoder", layers=4)
        masked_model_path = tiny_models.build_masked_model(checkpoints / "masked")
        nli_model_path = tiny_models.build_entailment_model(checkpoints / "nli")
        pipelines.mkdir()
        scores = {}
        for name in MODEL_NAMES:
            nlp = fit_sample_pipeline(name, encoder_path, masked_model_path, nli_model_path)
            nlp.to_disk(pipelines / name)
            scores[name] = predict_test_scores(spacy.load(pipelines / name))
        srsly.write_json(pipelines / "scores.json", scores)
        shutil.make_archive(archive_path.removesuffix(".zip"), "zip", pipelines)


if __name__ == "__main__":
    write_fixture_archive(sys.argv[1])
