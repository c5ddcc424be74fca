import shutil

import pytest
import spacy
import srsly
from spacy.cli.package import generate_readme
from spacy.schemas import ModelMetaSchema, validate
from support import TEXTS, make_model_config, make_nlp

from spacy_weak.pipeline.license_notices import NOTICES_FILE

MIT_PHRASE = "Permission is hereby granted"
APACHE_PHRASE = "END OF TERMS AND CONDITIONS"


def copy_with_license(checkpoint, directory, license_id):
    shutil.copytree(checkpoint, directory)
    (directory / "README.md").write_text(f"---\nlicense: {license_id}\n---\n")
    (directory / "NOTICE").write_text(f"Copyright of the {license_id} one")
    return str(directory)


@pytest.fixture(scope="module")
def mit_path(tiny_encoder_path, tmp_path_factory):
    return copy_with_license(tiny_encoder_path, tmp_path_factory.mktemp("secret") / "secret", "mit")


@pytest.fixture(scope="module")
def apache_path(tiny_masked_lm_path, tmp_path_factory):
    return copy_with_license(
        tiny_masked_lm_path, tmp_path_factory.mktemp("secret") / "secret", "apache-2.0"
    )


def save_and_read_notices(nlp, directory):
    nlp.to_disk(directory)
    meta = srsly.read_json(directory / "meta.json")
    notices = (directory / NOTICES_FILE).read_text()
    assert not validate(ModelMetaSchema, meta)
    assert "secret" not in f"{meta}{notices}"
    return meta, notices


@pytest.mark.parametrize(
    ("architecture", "expected_licenses"),
    [
        ("Cascade", "MIT"),
        ("SeveralViews", "Apache-2.0 AND MIT"),
        ("TunedTransformer", "Apache-2.0"),
    ],
)
def test_notices_list_exactly_the_saved_checkpoints(
    mit_path, apache_path, tmp_path, architecture, expected_licenses
):
    nlp, textcat = make_nlp(model=make_model_config(architecture, mit_path, apache_path))
    textcat.fit(TEXTS)
    meta, notices = save_and_read_notices(nlp, tmp_path / "first")
    assert f"`{expected_licenses} for the pretrained parts" in generate_readme(meta)
    assert (
        notices.count(MIT_PHRASE) == notices.count("of the mit one") == ("MIT" in expected_licenses)
    )
    assert notices.count(APACHE_PHRASE) == ("Apache" in expected_licenses)
    assert ("fine-tuning" in notices) == (architecture == "TunedTransformer")
    assert save_and_read_notices(spacy.load(tmp_path / "first"), tmp_path / "second") == (
        meta,
        notices,
    )


def test_wordpiece_notice_lists_vocabulary_only(mit_path, tmp_path):
    nlp, textcat = make_nlp(model=make_model_config("WordPieces", mit_path, None))
    textcat.fit(TEXTS)
    meta, notices = save_and_read_notices(nlp, tmp_path / "first")
    assert "not its weights" in notices
    assert MIT_PHRASE in notices
    assert save_and_read_notices(spacy.load(tmp_path / "first"), tmp_path / "second") == (
        meta,
        notices,
    )


def test_missing_license_is_listed_as_unknown(tiny_encoder_path, tmp_path):
    meta, notices = save_and_read_notices(make_nlp(tiny_encoder_path)[0], tmp_path)
    assert meta["license"].startswith("unknown")
    assert "licence is unknown" in notices


def test_user_notices_are_preserved(mit_path, tmp_path):
    nlp, _ = make_nlp(mit_path)
    nlp.meta.update(license="Proprietary", sources=["Our tickets"])
    (tmp_path / NOTICES_FILE).write_text("Our own notice")
    meta, notices = save_and_read_notices(nlp, tmp_path)
    assert (meta["license"], meta["sources"][0]) == ("Proprietary", {"name": "Our tickets"})
    assert notices.startswith("Our own notice")
    assert save_and_read_notices(nlp, tmp_path) == (meta, notices)


def test_notices_track_current_components(mit_path, apache_path, tmp_path):
    nlp, _ = make_nlp(mit_path)
    nlp.add_pipe(
        "weak_textcat", "second", config={"labels": ["a", "b"], "model": {"encoder": apache_path}}
    )
    meta, notices = save_and_read_notices(nlp, tmp_path)
    assert meta["license"].startswith("Apache-2.0 AND MIT")
    assert MIT_PHRASE in notices
    assert APACHE_PHRASE in notices
    nlp = spacy.load(tmp_path)
    nlp.remove_pipe("second")
    meta, notices = save_and_read_notices(nlp, tmp_path)
    assert meta["license"].startswith("MIT for")
    assert APACHE_PHRASE not in notices
