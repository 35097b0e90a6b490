"""A checkpoint of SmolLM3's architecture, with random weights, and small enough to run anywhere."""

import json

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from midrun.agent.models.local.graph import write_graph

END = 256
CONFIG = {
    "hidden_size": 128,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_hidden_layers": 3,
    "no_rope_layers": [1, 0, 1],
    "rope_theta": 100.0,
    "rms_norm_eps": 1e-6,
}
SHAPES = {
    "input_layernorm": (128,),
    "post_attention_layernorm": (128,),
    "self_attn.q_proj": (128, 128),
    "self_attn.k_proj": (64, 128),
    "self_attn.v_proj": (64, 128),
    "self_attn.o_proj": (128, 128),
    "mlp.gate_proj": (256, 128),
    "mlp.up_proj": (256, 128),
    "mlp.down_proj": (128, 256),
}


@pytest.fixture(scope="session")
def tensors():
    random = np.random.default_rng(0)
    shapes = {f"layers.{layer}.{name}": shape for layer in range(3) for name, shape in SHAPES.items()}
    shapes |= {"embed_tokens": (END + 1, 128), "norm": (128,)}
    return {
        name: random.normal(len(shape) == 1, 0.1, shape).astype(ml_dtypes.bfloat16) for name, shape in shapes.items()
    }


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory, tensors):
    folder = tmp_path_factory.mktemp("checkpoint")
    named = {f"model.{name}.weight": tensor for name, tensor in tensors.items()}
    save_file(named, folder / "model-00001-of-00001.safetensors")
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: index for index, letter in enumerate(letters)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|im_end|>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "config.json").write_text(json.dumps(CONFIG))
    (folder / "chat_template.jinja").write_text("{{ messages }}")
    (folder / "README.md").write_text("This is not needed.")
    return folder


@pytest.fixture(scope="session")
def converted(tmp_path_factory, checkpoint):
    folder = tmp_path_factory.mktemp("converted")
    write_graph(checkpoint, folder)
    for name in ("config.json", "tokenizer.json"):
        (folder / name).write_bytes((checkpoint / name).read_bytes())
    return folder
