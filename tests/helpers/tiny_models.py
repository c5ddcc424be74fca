"""Small models whose only knowledge is which words share a topic."""

import random
import string

import torch
from support import LABELS, TOPICS, make_corpus
from transformers import (
    BertConfig,
    BertForMaskedLM,
    BertForSequenceClassification,
    BertModel,
    BertTokenizer,
    ElectraConfig,
    ElectraForPreTraining,
    GPT2Config,
    GPT2LMHeadModel,
    T5Config,
    T5ForConditionalGeneration,
)

GROUPS = [[name, *words.split()] for name, words in TOPICS.items()]
_LETTERS = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
_COMMON = "the and with a it is about this text topic was an example of . :"
_COMMON += " umbrella tuesday gravel whisper ladder purple fraction elbow"
_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *_LETTERS, *_COMMON.split()]
_TOKENS = dict.fromkeys([*_TOKENS, *(word for group in GROUPS for word in group)])
VOCAB = {token: index for index, token in enumerate(_TOKENS)}
WIDTH = 32
_SIZES = {
    "vocab_size": len(VOCAB),
    "hidden_size": WIDTH,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "max_position_embeddings": 64,
}


def _build_tokenizer(model_max_length=64, **settings):
    return BertTokenizer(vocab=VOCAB, model_max_length=model_max_length, **settings)


@torch.no_grad()
def _build_topic_model(model_class, config):
    torch.manual_seed(0)
    model = model_class(config)
    embeddings = model.base_model.embeddings
    embeddings.position_embeddings.weight *= 0.01
    embeddings.token_type_embeddings.weight *= 0
    embeddings.word_embeddings.weight[: VOCAB["umbrella"]] *= 0
    for group in GROUPS:
        embeddings.word_embeddings.weight[[VOCAB[w] for w in group]] += torch.randn(WIDTH) * 0.025
    return model.eval()


@torch.no_grad()
def _build_averaging_model(model_class, config):
    """Build a model whose attention averages the tokens. Only topic words have non-zero states."""
    model = _build_topic_model(model_class, config)
    model.base_model.embeddings.position_embeddings.weight *= 0
    for layer in model.base_model.encoder.layer:
        layer.attention.self.value.weight.copy_(torch.eye(WIDTH))
        layer.attention.output.dense.weight.copy_(2 * torch.eye(WIDTH))
    return model


def save_checkpoint(model, directory, **tokenizer):
    model.save_pretrained(directory)
    _build_tokenizer(**tokenizer).save_pretrained(directory)
    return str(directory)


def _train(model, compute_loss, learn_rate=3e-3, steps=120):
    """Train on `compute_loss`, which takes texts, their labels and a random generator."""
    rows, rng = make_corpus(seed=9), random.Random(0)
    optimizer = torch.optim.Adam(model.parameters(), learn_rate)
    # On a model this small, threads only wait for one another.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    for _ in range(steps):
        texts, labels = zip(*rng.sample(rows, 24), strict=True)
        optimizer.zero_grad()
        compute_loss(list(texts), labels, rng).backward()
        optimizer.step()
    torch.set_num_threads(threads)
    return model


def _train_to_match_names(model, compute_logits, words=LABELS, steps=120):
    """Train until `compute_logits(texts, names)` is high where the name is of the text's topic.

    Its output for a name outside `words` is arbitrary, and differs between CPUs.
    """
    topics = {word: group[0] for group in GROUPS for word in group}

    def compute_batch_loss(texts, labels, rng):
        names = rng.choices(words, k=len(texts))
        truth = torch.tensor([float(topics[a] == b) for a, b in zip(names, labels, strict=True)])
        return torch.nn.functional.binary_cross_entropy_with_logits(
            compute_logits(texts, names), truth
        )

    return _train(model, compute_batch_loss, steps=steps)


def build_encoder(directory, layers=1):
    return save_checkpoint(
        _build_topic_model(BertModel, BertConfig(num_hidden_layers=layers, **_SIZES)), directory
    )


def build_masked_model(directory):
    model = _build_averaging_model(BertForMaskedLM, BertConfig(num_hidden_layers=2, **_SIZES))
    with torch.no_grad():
        model.cls.predictions.transform.dense.weight.copy_(torch.eye(WIDTH))
        model.bert.embeddings.word_embeddings.weight *= 8
        # As in real models, one word is likelier than the others everywhere.
        model.cls.predictions.bias[VOCAB["weather"]] = 6
    return save_checkpoint(model, directory)


def build_discriminator(directory):
    config = ElectraConfig(num_hidden_layers=2, embedding_size=WIDTH, **_SIZES)
    model, tokenizer = _build_averaging_model(ElectraForPreTraining, config), _build_tokenizer()

    def score_original_token(texts, names):
        filled = [f"{text} it was {name}." for text, name in zip(texts, names, strict=True)]
        return -model(**tokenizer(filled, return_tensors="pt")).logits[:, -3]

    return save_checkpoint(_train_to_match_names(model, score_original_token), directory)


def build_entailment_model(directory):
    names = dict(enumerate(["contradiction", "neutral", "entailment"]))
    config = BertConfig(num_hidden_layers=2, id2label=names, **_SIZES)
    model, tokenizer = (
        _build_averaging_model(BertForSequenceClassification, config),
        _build_tokenizer(),
    )

    def score_entailment(texts, names):
        hypotheses = [f"This example is {name}." for name in names]
        logits = model(**tokenizer(texts, hypotheses, return_tensors="pt")).logits
        return logits[:, 2] - logits[:, 0]

    return save_checkpoint(
        _train_to_match_names(model, score_entailment, [*LABELS, *LABELS, "goal", "coach"]),
        directory,
    )


def build_cross_encoder(directory):
    config = BertConfig(num_hidden_layers=2, num_labels=1, **_SIZES)
    model, tokenizer = (
        _build_averaging_model(BertForSequenceClassification, config),
        _build_tokenizer(),
    )

    def score_relevance(texts, names):
        return model(**tokenizer(names, texts, return_tensors="pt")).logits[:, 0]

    return save_checkpoint(_train_to_match_names(model, score_relevance, steps=240), directory)


def build_option_classifier(directory):
    """Build a model shaped like a released SSTuning checkpoint, which always selects option 2."""
    config = BertConfig(
        num_hidden_layers=1, num_labels=20, **_SIZES | {"max_position_embeddings": 512}
    )
    model = _build_topic_model(BertForSequenceClassification, config)
    model.classifier.bias.data[1] = 5
    return save_checkpoint(model, directory, model_max_length=512)


def build_generator(directory):
    """Build a generator that continues "sports:", or another label, with a text of that label."""
    torch.manual_seed(0)
    token_ids = {"bos_token_id": VOCAB["[CLS]"], "eos_token_id": VOCAB["[SEP]"]}
    config = GPT2Config(
        vocab_size=len(VOCAB), n_positions=64, n_embd=WIDTH, n_layer=1, n_head=2, **token_ids
    )
    model, tokenizer = GPT2LMHeadModel(config).eval(), _build_tokenizer()

    def compute_batch_loss(texts, labels, _):
        lines = [f"{label}: {text}" for label, text in zip(labels, texts, strict=True)]
        ids = tokenizer(lines, return_tensors="pt")["input_ids"]
        return model(ids, labels=ids).loss

    return save_checkpoint(_train(model, compute_batch_loss, 1e-2), directory)


def build_chat_generator(directory, generator_path):
    """Copy a generator, adding a chat template that supplies the colon."""
    template = "[CLS] {{ messages[0].content }} :"
    return save_checkpoint(
        GPT2LMHeadModel.from_pretrained(generator_path), directory, chat_template=template
    )


def build_encoder_decoder(directory):
    torch.manual_seed(0)
    sizes = {"d_model": WIDTH, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2}
    token_ids = {"decoder_start_token_id": 0, "eos_token_id": VOCAB["[SEP]"]}
    model = T5ForConditionalGeneration(T5Config(vocab_size=len(VOCAB), **sizes, **token_ids))
    return save_checkpoint(model, directory)
