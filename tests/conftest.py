import pytest
import tiny_models
from browser import launch_chromium
from hypothesis import settings
from llm_server import run_llm_server
from spacy.cli import app
from spacy.util import registry
from support import TEXTS, make_nlp, predict_scores
from typer.testing import CliRunner

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _isolate_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPACY_WEAK_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("SPACY_WEAK_KEY", "the key of the tests")
        # A test that needs a teacher sets one explicitly.
        patch.setenv("SPACY_WEAK_TEACHER", "off")
        yield


@pytest.fixture(scope="session")
def tiny_encoder_path(tmp_path_factory):
    return tiny_models.build_encoder(tmp_path_factory.mktemp("tiny-encoder"))


@pytest.fixture(scope="session")
def early_exit_encoder_path(tmp_path_factory):
    """An encoder with early exits."""
    return tiny_models.build_encoder(tmp_path_factory.mktemp("early-exit-encoder"), layers=4)


@pytest.fixture(scope="session")
def tiny_masked_lm_path(tmp_path_factory):
    return tiny_models.build_masked_model(tmp_path_factory.mktemp("tiny-masked"))


@pytest.fixture(scope="session")
def tiny_electra_path(tmp_path_factory):
    return tiny_models.build_discriminator(tmp_path_factory.mktemp("tiny-electra"))


@pytest.fixture(scope="session")
def tiny_nli_path(tmp_path_factory):
    return tiny_models.build_entailment_model(tmp_path_factory.mktemp("tiny-nli"))


@pytest.fixture(scope="session")
def tiny_generator_path(tmp_path_factory):
    return tiny_models.build_generator(tmp_path_factory.mktemp("tiny-generator"))


@pytest.fixture(scope="session")
def fitted_nlp(tiny_encoder_path):
    """A fitted pipeline. It is shared, so tests must not modify it."""
    nlp, textcat = make_nlp(tiny_encoder_path)
    zero_shot_scores = predict_scores(nlp)
    textcat.fit(TEXTS)
    # Otherwise, comparing with these scores would not show that a fit took place.
    assert abs(predict_scores(nlp) - zero_shot_scores).max() > 1e-3
    return nlp


@pytest.fixture(scope="session")
def model_directory(fitted_nlp, tmp_path_factory):
    directory = tmp_path_factory.mktemp("saved") / "model"
    fitted_nlp.to_disk(directory)
    return directory


@pytest.fixture(scope="module")
def chromium():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def corpus_file(tmp_path):
    path = tmp_path / "private corpus.txt"
    path.write_text("\n".join(TEXTS))
    return path


@pytest.fixture
def cli():
    """Run `python -m spacy ...` in this process, expecting success or a plain error."""
    registry.cli.get_all()

    def run(*args, fails=False):
        result = CliRunner().invoke(app, [str(arg) for arg in args], catch_exceptions=False)
        assert result.exit_code == int(fails), result.output
        return result.output

    return run


@pytest.fixture
def server(monkeypatch, tmp_path_factory):
    """A mock LLM server, with an empty reply cache."""
    monkeypatch.setenv("SPACY_WEAK_CACHE", str(tmp_path_factory.mktemp("answers")))
    with run_llm_server() as running:
        yield running
