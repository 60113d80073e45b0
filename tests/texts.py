"""Made-up texts, and a tiny ONNX model that knows which of their words mean the same."""

import json

import numpy as np

N_TOPICS, TOPIC_WORDS, WIDTH = 3, 300, 12
WORDS = ["[UNK]", "[CLS]", "query", *(f"w{number}" for number in range(N_TOPICS * TOPIC_WORDS))]


def make_texts(n_rows, seed=0, length=6):
    """Two of a text's words in three are from its topic, and a few labels show few of a topic's words."""
    rng = np.random.default_rng(seed)
    truth = np.arange(n_rows) % N_TOPICS
    topics = np.where(
        rng.random((n_rows, length)) < 0.66, truth[:, None], rng.integers(3, size=(n_rows, length))
    )
    numbers = topics * TOPIC_WORDS + rng.integers(TOPIC_WORDS, size=topics.shape)
    return [" ".join(f"w{number}" for number in row) for row in numbers], truth


def word_vectors(seed=0, knows_topics=True):
    table = np.random.default_rng(seed).normal(0, 0.2, (len(WORDS), WIDTH)).astype(np.float32)
    if knows_topics:
        table[np.arange(3, len(WORDS)), np.arange(len(WORDS) - 3) // TOPIC_WORDS] += 1
    return table


def make_model(folder, table=None, settings=None):
    """Each token's state is its row of `table`. `settings` holds further JSON files, by name."""
    from onnx import TensorProto, helper, numpy_helper, save

    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["states"])],
        "lookup",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "tokens"])],
        [helper.make_tensor_value_info("states", TensorProto.FLOAT, ["texts", "tokens", WIDTH])],
        [numpy_helper.from_array(word_vectors() if table is None else table, "table")],
    )
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]),
        folder / "onnx/model.onnx",
    )
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {
            "type": "WordPiece",
            "vocab": vocabulary,
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        },
    }
    for name, content in {"tokenizer.json": tokenizer, **(settings or {})}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    return str(folder)
