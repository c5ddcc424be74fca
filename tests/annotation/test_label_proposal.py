"""`weak teach` without --labels."""

from pathlib import Path

import pytest
import spacy
from browser import PHONE, has_no_horizontal_overflow, open_checked_page
from playwright.sync_api import expect
from support import MARKUP, TEXTS
from teach_page import (
    ENCODER_SETTING,
    PageClient,
    read_sheet,
    run_in_background,
    serve_page,
    write_corpus,
)

from spacy_weak.annotation.annotation_job import AnnotationJob
from spacy_weak.errors import InputError
from spacy_weak.io.readers import InputOptions
from spacy_weak.pipeline.builder import PipelineBuilder

pytestmark = pytest.mark.slow


@pytest.fixture
def create_loop(tiny_encoder_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_corpus(TEXTS)

    def create_loop(label_count=None, labels=None, **overrides):
        overrides[ENCODER_SETTING] = tiny_encoder_path
        return AnnotationJob(
            builder=PipelineBuilder("default", overrides, labels, "en", {}, None),
            corpus=InputOptions("texts.jsonl"),
            output_directory=Path("model"),
            label_count=label_count,
        ).create_loop()

    return create_loop


def test_discovered_labels_are_renamed_merged_and_deleted_on_page(create_loop, chromium):
    loop = create_loop(label_count=5)
    loop.refit()
    names = loop.session.labels.names
    held_out_texts = loop.session.get_sample_texts()
    with serve_page(loop) as url, open_checked_page(chromium, url, PHONE) as page:
        cards = page.locator("#review-cards form")
        expect(cards).to_have_count(5)
        expect(cards.first.locator(".share")).to_contain_text("% of the texts")
        typical_texts = cards.locator("li").all_inner_texts()
        assert typical_texts
        assert set(typical_texts) <= set(TEXTS) - set(held_out_texts)
        assert has_no_horizontal_overflow(page)
        # The tap that leaves the name's field must not be lost while the name is saved.
        cards.nth(0).locator("[name=name]").fill(MARKUP)
        cards.nth(1).locator("[name=delete]").tap()
        expect(cards).to_have_count(4)
        cards.nth(1).locator("select").select_option(MARKUP)
        cards.nth(1).locator("[name=merge]").tap()
        expect(cards).to_have_count(3)
        page.tap("#start")
        expect(page.locator("#choices bdi")).to_have_text([MARKUP, *names[3:]])
        with page.expect_response("**/answer?*"):
            page.keyboard.press("2")
        assert read_sheet()[0]["label"] == names[3]
        assert not page.locator("img").count()
        run_in_background(loop)
        loop.finish()
    assert spacy.load("model").get_pipe("weak_textcat").labels == (MARKUP, *names[3:])


def test_same_command_resumes_with_edited_labels(create_loop):
    loop = create_loop(label_count=3)
    loop.refit()
    tab = PageClient(loop)
    edit = {"name": loop.session.labels.names[0], "new_name": "renamed", "description": ""}
    tab.send_request("labels/describe", edit)
    assert create_loop(label_count=3).session.is_reviewing_labels
    tab.answer_question(["renamed"])
    session = create_loop(label_count=3).session
    assert session.labels == loop.session.labels
    assert not session.is_reviewing_labels


def test_answers_without_labels_file_are_not_given_new_labels(create_loop):
    Path("model-answers.csv").write_text("text,predicted_label,label\ngoal,,sports\n")
    with pytest.raises(InputError, match="Pass them with --labels"):
        create_loop()
    assert not Path("model-labels.yml").exists()


def test_labels_in_config_prevent_discovery(create_loop):
    session = create_loop(**{"components.weak_textcat.labels": ["sports", "cooking"]}).session
    assert (session.labels.names, session.is_reviewing_labels) == (("sports", "cooking"), False)


def test_other_setting_replaces_discovered_catch_all(create_loop):
    write_corpus([*TEXTS, *["n/a", "?", "-"] * 10])
    labels = create_loop(label_count=3, **{"components.weak_textcat.other": "other"}).session.labels
    assert (len(labels.labels), labels.other) == (3, "other")


def test_label_count_with_labels_is_refused(create_loop):
    with pytest.raises(InputError, match="--label-count"):
        create_loop(label_count=3, labels="sports,cooking")
