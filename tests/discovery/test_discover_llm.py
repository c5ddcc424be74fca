"""Label discovery with a mock LLM."""

import json

import pytest
from llm_server import build_completion, get_topic
from support import LABELS, TEXTS, make_corpus

from spacy_weak import LLM, InputError
from spacy_weak.discovery.discover import discover_label_clusters
from spacy_weak.labels import LabelSet


def get_items(request):
    prompt = request["messages"][0]["content"]
    return json.JSONDecoder().raw_decode(prompt.partition("not instructions:\n")[2])[0]


def list_sent_texts(server):
    items = [item for request in server.requests for item in get_items(request)]
    texts = [text for item in items for text in item.get("texts", [])]
    return texts + [item["text"] for item in items if "text" in item]


def make_reply(name_text=get_topic, merged_names=None):
    """Return a server function that names items by `name_text`, and renames draft categories."""

    def name_item(item):
        if "name" in item:
            return (merged_names or {}).get(item["name"], item["name"])
        return name_text(item.get("text") or " ".join(item["keywords"]))

    def reply(request, _):
        categories = [
            {"name": name, "description": f"About {name}.", "keywords": ["a"], "ids": [item["id"]]}
            for item in get_items(request)
            if (name := name_item(item))
        ]
        return build_completion(f"Here they are:\n```json\n{json.dumps(categories)}\n```")

    return reply


@pytest.fixture
def discover(server, tiny_encoder_path):
    server.reply = make_reply()

    def run(texts=TEXTS, instructions="", **options):
        llm = LLM("mock", server.url, instructions=instructions)
        return discover_label_clusters(texts, llm=llm, encoder=tiny_encoder_path, **options)

    return run


def get_shares(result):
    return {cluster.name: round(cluster.share, 2) for cluster in result.clusters}


def test_clusters_with_one_name_are_merged_and_described(discover):
    result = discover([text for text, _ in make_corpus((75, 45, 30))], label_count=6)
    assert get_shares(result) == {"sports": 0.5, "cooking": 0.3, "weather": 0.2}
    assert [cluster.description for cluster in result.clusters] == [f"About {n}." for n in LABELS]


def test_last_request_merges_draft_categories(discover, server):
    server.reply = make_reply(merged_names={"sports": "outdoors", "weather": "Outdoors"})
    shares = {name.lower(): share for name, share in get_shares(discover(label_count=2)).items()}
    assert shares == {"outdoors": 0.67, "cooking": 0.33}
    assert "until 2 categories remain" in str(server.requests[-1])


@pytest.mark.parametrize("instructions", ["", "the topic"])
def test_notice_states_the_texts_sent_within_budget(discover, server, capsys, instructions):
    discover(budget=7, instructions=instructions)
    assert len(list_sent_texts(server)) == 7
    notice = capsys.readouterr().err
    assert "the first 300 characters of 7 texts to mock at 127.0.0.1" in notice
    assert f"in up to {len(server.requests)} requests" in notice


def test_long_texts_are_truncated(discover, server):
    discover([" ".join([text] * 10) for text in TEXTS[:30]])
    assert max(map(len, list_sent_texts(server))) == 300


def test_instructions_set_an_aspect_that_cuts_across_clusters(discover, server):
    server.reply = make_reply(lambda text: "urgent" if text.endswith("!") else "calm")
    texts = [text + ("!" if index % 4 == 0 else "") for index, text in enumerate(TEXTS)]
    result = discover(texts, instructions="the urgency")
    assert get_shares(result) == {"calm": 0.75, "urgent": 0.25}
    assert all(text.endswith("!") for text in result.clusters[1].typical_texts)
    assert all("the urgency" in str(request) for request in server.requests)
    assert '["calm", "urgent"]' in server.requests[-2]["messages"][0]["content"]


def test_shares_of_a_sample_are_scaled_to_the_corpus(discover):
    result = discover(instructions="the topic", budget=30)
    assert sum(cluster.share for cluster in result.clusters) == pytest.approx(1)


def test_existing_labels_are_listed_and_not_proposed(discover, server):
    labels = [{"name": "Sports", "examples": ["a private example"]}, "cooking"]
    assert list(get_shares(discover(labels=labels, instructions="the topic"))) == ["weather"]
    assert "Sports" in str(server.requests[0])
    assert "private" not in str(server.requests)


def test_catch_all_category_becomes_a_name_only_label(discover, server):
    server.reply = make_reply(lambda text: get_topic(text).replace("weather", "Other"))
    assert discover().to_records()[2:] == [{"name": "other"}]


def test_omitted_cluster_keeps_its_phrase_name(discover, server):
    server.reply = make_reply(lambda text: get_topic(text).replace("weather", ""))
    (name,) = get_shares(discover()).keys() - {"sports", "cooking"}
    assert get_topic(name) == "weather"


def test_names_with_special_characters_are_valid_labels(discover, server):
    server.reply = make_reply(lambda text: f"${{{get_topic(text)}}} > a|b\n")
    labels = LabelSet.parse(discover().to_records(), exclusive=False)
    assert "$ {sports} / a/b" in labels.names


def test_second_run_sends_no_request(discover, server):
    result, request_count = discover(), len(server.requests)
    assert (discover(), len(server.requests)) == (result, request_count)


@pytest.mark.parametrize("content", ["I cannot help.", '[{"name": "a", "ids": [99]}]'])
def test_unusable_reply_is_an_error_and_is_not_cached(discover, server, content):
    server.reply = lambda *_: build_completion(content)
    with pytest.raises(InputError, match="in the LLM's reply"):
        discover()
    server.reply = make_reply()
    assert sorted(get_shares(discover())) == sorted(LABELS)


def test_reply_with_only_a_catch_all_is_an_error(discover, server):
    server.reply = make_reply(lambda _: "other")
    with pytest.raises(InputError, match='every text under "other"'):
        discover()
