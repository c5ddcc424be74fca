import pytest
import spacy
from support import LABELS, TEXTS, make_nlp

from spacy_weak import InputError
from spacy_weak.labels import LabelSet

NESTED_LABELS = [
    {"name": "outdoors"},
    {"name": "weather", "parents": ["outdoors"]},
    {"name": "cooking"},
]


@pytest.mark.parametrize("share", [0.25, "0.25", "25%", " 25 %"])
def test_share_parses_as_fraction_or_percentage(share):
    assert LabelSet.parse([{"name": "a", "share": share}, "b"]).labels[0].share == 0.25


@pytest.mark.parametrize(
    ("shares", "message"),
    [
        ([25, None], "0.25 or 25%"),
        ([0, None], "above 0"),
        (["most", None], "'most'"),
        ([0.5, 0.2], "add up to 70%"),
        ([0.6, 0.4, None], "leave some texts"),
    ],
)
def test_invalid_shares_raise_input_error(shares, message):
    with pytest.raises(InputError, match=message):
        LabelSet.parse(
            [{"name": name, "share": share} for name, share in zip("abc", shares, strict=False)]
        )


def test_share_on_exclusive_parent_is_rejected():
    with pytest.raises(InputError, match="those below"):
        LabelSet.parse([NESTED_LABELS[0] | {"share": 0.5}, *NESTED_LABELS[1:]])


@pytest.mark.parametrize(
    "settings",
    [{}, {"exclusive": False}, {"other": "rest"}, {"labels": NESTED_LABELS}],
    ids=["plain", "multi-label", "other", "taxonomy"],
)
def test_pseudo_labels_follow_configured_share(tiny_encoder_path, tmp_path, settings):
    other_labels = settings.get("labels", LABELS[1:])
    mean_targets = []
    for share in (0.15, 0.6):
        labels = [{"name": "sports", "share": share}, *other_labels]
        nlp, textcat = make_nlp(tiny_encoder_path, **settings | {"labels": labels})
        report = textcat.fit(TEXTS)
        mean_targets.append(report.pseudo_labels.targets[:, report.columns.index("sports")].mean())
    assert mean_targets[0] < 0.3
    assert mean_targets[1] > 0.45
    nlp.to_disk(tmp_path)
    assert spacy.load(tmp_path).get_pipe("weak_textcat").label_set.labels[0].share == 0.6
