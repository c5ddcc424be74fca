"""The metrics of the `discovery` benchmark, on a tiny data set."""

from argparse import Namespace

import pytest
from support import LABELS, make_corpus

from benchmarks.accuracy.discovery import measure_discovery, measure_proposals, score_partition
from benchmarks.common.datasets import Dataset, Record

RECORDS = [Record(text, [label]) for text, label in make_corpus((80, 80, 80))]
DATASET = Dataset("topics", LABELS, "en", RECORDS, RECORDS[:30])


def test_harmonic_purity_weights_each_gold_label_by_its_size():
    purity = score_partition(["a", "a", "a", "b"], [0, 0, 1, 1])["harmonic_purity"]
    assert purity == pytest.approx(3 / 4 * 4 / 5 + 1 / 4 * 2 / 3)


def test_separate_topics_have_full_nmi(tiny_encoder_path):
    row = measure_discovery(DATASET, Namespace(encoder=tiny_encoder_path, seed=0))
    assert (row["nmi"], row["label_count"]) == (pytest.approx(100), 3)


def test_withheld_label_is_recovered(tiny_encoder_path):
    row = measure_proposals(DATASET, Namespace(encoder=tiny_encoder_path, seed=0))
    assert (row["recovered_count"], row["complete_set_proposal_count"]) == (1, 0)
