"""The `count` command that the annotation page offers, run on the page's answers."""

import shlex

import pytest
from teach_page import PageClient, run_in_background, start_loop_fixture  # noqa: F401

pytestmark = pytest.mark.slow


def test_offered_count_command_corrects_with_page_answers(start_loop, cli):
    tab = PageClient(loop := start_loop())
    tab.answer_question()
    tab.send_request("sampling", {"only_random": True})
    for _ in range(20):
        tab.answer_question()
    run_in_background(loop)
    (step,) = [step for step in tab.send_request("finish", {})["steps"] if step["name"] == "count"]
    assert "95% interval" in cli(*shlex.split(step["command"])[3:])
