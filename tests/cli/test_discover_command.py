"""The `weak discover` command."""

import shlex

import pytest
from llm_server import build_completion
from support import TEXTS, TOPICS, make_corpus

from spacy_weak.io.label_files import read_labels


@pytest.fixture
def discover(cli, corpus_file, tiny_encoder_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*options, fails=False):
        arguments = (corpus_file, "labels.yml", "--encoder", tiny_encoder_path, *options)
        return cli("weak", "discover", *arguments, fails=fails)

    return run


def test_printed_command_trains_on_the_written_labels(discover, cli, tmp_path):
    output = discover()
    assert output.count(" (33.3%)\n") == 3
    assert sum(f"  - {text}\n" in output for text in set(TEXTS)) == 9
    cli(*shlex.split(output.splitlines()[-1])[3:], "--no-report")
    config = (tmp_path / "model" / "config.cfg").read_text()
    assert all(record["name"] in config for record in read_labels("labels.yml"))
    assert not any(text in config for text in TEXTS)


def test_file_has_existing_labels_before_proposals(discover, corpus_file):
    corpus_file.write_text("\n".join(text for text, _ in make_corpus((80, 80, 80))))
    assert "your labels and 1 new label " in discover("--labels", "sports,cooking")
    *existing_records, proposal = read_labels("labels.yml")
    assert existing_records == [{"name": "sports"}, {"name": "cooking"}]
    assert len(set(proposal["keywords"]) & set(TOPICS["weather"].split())) == 8


def test_existing_output_is_kept_without_overwrite(discover, tmp_path):
    (tmp_path / "labels.yml").write_text("- edited")
    assert "--overwrite" in discover(fails=True)
    assert read_labels("labels.yml") == ["edited"]


def test_instructions_need_an_llm(discover):
    assert "--llm MODEL" in discover("--instructions", "the need", fails=True)


def test_llm_names_are_printed_without_terminal_escapes(discover, server):
    content = '[{"name": "a\\u001b[2J", "ids": [1]}, {"name": "b", "ids": [2, 3]}]'
    server.reply = lambda *_: build_completion(content)
    output = discover("--llm", "mock", "--llm-url", server.url, "--budget", "6")
    assert "6 texts to mock" in output
    assert "a\ufffd[2J (" in output
