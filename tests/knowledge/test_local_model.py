"""The embedding model in the process: a tiny one against plain arithmetic, and the default one on real questions."""

import json
import math
import tomllib
from contextlib import AsyncExitStack

import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

from midrun.agent.knowledge.clear_answer import clear_answer
from midrun.wiring.knowledge import open_embedder
from tests.knowledge.helpers import sources
from tests.processes import ROOT

WORDS, WIDTH, HEADS = ["?", "pad", "tea", "green", "black", "pot"], 32, 4
STARTER = ROOT / "midrun" / "starter" / "knowledge"


def write_checkpoint(folder, kind, takes_first):
    chance = np.random.default_rng(1)
    rows = {"word": len(WORDS), "position": 20, "token_type": 2}
    weights = {f"embeddings.{name}_embeddings.weight": chance.normal(size=(each, WIDTH)) for name, each in rows.items()}
    linears = ["attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense"]
    for name in [*linears, "intermediate.dense", "output.dense"]:
        weights[f"encoder.layer.0.{name}.weight"] = chance.normal(size=(WIDTH, WIDTH)) / 5
        weights[f"encoder.layer.0.{name}.bias"] = chance.normal(size=WIDTH) / 5
    for name in ("embeddings", "encoder.layer.0.attention.output", "encoder.layer.0.output"):
        weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"] = chance.normal(
            [[1], [0]], 0.2, (2, WIDTH)
        )
    (folder / "1_Pooling").mkdir(parents=True)
    save_file({name: each.astype(np.float32) for name, each in weights.items()}, folder / "model.safetensors")
    config = {"model_type": kind, "num_hidden_layers": 1, "num_attention_heads": HEADS, "vocab_size": len(WORDS)}
    config |= {"layer_norm_eps": 1e-5, "max_position_embeddings": 20, "pad_token_id": 1}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "1_Pooling" / "config.json").write_text(json.dumps({"pooling_mode_cls_token": takes_first}))
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return weights


def reference(weights, tokens, first_position):
    def norm(states, name):
        centred = (states - states.mean(1, keepdims=True)) / states.std(1, keepdims=True)
        return centred * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    def linear(states, name):
        return states @ weights[f"encoder.layer.0.{name}.weight"].T + weights[f"encoder.layer.0.{name}.bias"]

    rows = {"word": tokens, "position": np.arange(len(tokens)) + first_position, "token_type": 0}
    states = norm(sum(weights[f"embeddings.{name}_embeddings.weight"][at] for name, at in rows.items()), "embeddings")
    query, key, value = (
        linear(states, f"attention.self.{name}").reshape(len(tokens), HEADS, -1).swapaxes(0, 1)
        for name in ("query", "key", "value")
    )
    shares = np.exp(query @ key.swapaxes(1, 2) / math.sqrt(WIDTH / HEADS))
    attended = (shares / shares.sum(2, keepdims=True) @ value).swapaxes(0, 1).reshape(len(tokens), WIDTH)
    states = norm(states + linear(attended, "attention.output.dense"), "encoder.layer.0.attention.output")
    inner = linear(states, "intermediate.dense")
    inner *= (1 + np.vectorize(math.erf)(inner / math.sqrt(2))) / 2
    return norm(states + linear(inner, "output.dense"), "encoder.layer.0.output")


@pytest.mark.parametrize(("kind", "takes_first"), [("bert", False), ("xlm-roberta", True)])
async def test_a_checkpoint_in_a_folder_gives_its_own_vectors(settings_with, tmp_path, monkeypatch, kind, takes_first):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    weights = write_checkpoint(tmp_path / "tiny", kind, takes_first)
    async with AsyncExitStack() as stack:
        embedder = open_embedder(settings_with({"model": "tiny"}).embeddings, stack)
        vectors = await embedder.embed(["green tea pot", "tea " * 99, "tea \ud800"])
    states = reference(weights, [3, 2, 5], first_position=2 * (kind == "xlm-roberta"))
    expected = states[0] if takes_first else states.mean(0)
    assert vectors[0] @ expected / np.linalg.norm(expected) > 0.999
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1)


async def test_words_serve_when_the_model_cannot_be_used(start, folder, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write_checkpoint(tmp_path / "tiny", "gpt2", False)
    assert await sources(start({"model": "tiny"}), "returning") == ["returns.md"]
    assert "only BERT and XLM-RoBERTa" in caplog.text


@pytest.mark.parametrize("embeddings", [{"model": "none"}, pytest.param({}, marks=pytest.mark.models)])
async def test_the_starter_s_pages_are_quoted_only_where_they_answer(start, embeddings):
    knowledge = start(embeddings, STARTER)
    expected = {"What is your return policy?": "Returns", "Hi, what are your opening hours?": "Opening hours"}
    expected |= {"Можно вернуть товар?": None if embeddings else "Returns"}
    unanswered = ["What is your privacy policy?", "Can I open an account?", "Is the item in stock?", "Your policy?"]
    expected |= dict.fromkeys([*unanswered, "Where is my order 1042?", "Thanks!"])
    answers = {question: await clear_answer(knowledge, question) for question in expected}
    assert {question: passage and passage.heading for question, passage in answers.items()} == expected


@pytest.mark.models
async def test_the_default_model_finds_paraphrases_and_quotes_no_wrong_page(start, tmp_path):
    data = tomllib.loads((ROOT / "scripts/bench/knowledge_sets/tuning.toml").read_text("utf-8"))
    (tmp_path / "pages").mkdir()
    (tmp_path / "pages" / "all.md").write_text("".join(f"# {page['title']}\n{page['text']}\n" for page in data["page"]))
    knowledge = start({}, "pages")
    asked = {question: page["title"] for page in data["page"] for question in page["questions"]}
    found = [title in [each.heading for each in await knowledge.search(query, 5)] for query, title in asked.items()]
    assert np.mean(found) >= 0.8
    quoted = {question: await clear_answer(knowledge, question) for question in [*asked, *data["unanswered"]]}
    # Eight-bit arithmetic differs between processors, and one question is close to a threshold.
    assert sum(passage.heading != asked.get(question) for question, passage in quoted.items() if passage) <= 1
