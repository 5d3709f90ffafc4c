"""Tiny generated media, and tiny Transformers encoders saved in folders."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "red", "box", "a", "the", "dog"]


def text_encoder(folder):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    transformers.BertModel(transformers.BertConfig(vocab_size=len(WORDS), **sizes)).save_pretrained(folder)
    (vocabulary := Path(folder) / "vocab.txt").write_text("\n".join(WORDS))
    transformers.BertTokenizer(str(vocabulary)).save_pretrained(folder)
    return str(folder)


def image_encoder(folder, convolutional=False):
    torch.manual_seed(0)
    if convolutional:
        model = transformers.ResNetModel(
            transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
        )
    else:
        sizes = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
        model = transformers.ViTModel(transformers.ViTConfig(image_size=32, patch_size=8, **sizes))
    model.save_pretrained(folder)
    return str(folder)


def texts(n, seed=0):
    """The label is the number of times that "good" occurs."""
    words = np.random.default_rng(seed).choice(WORDS[5:9], (n, 8))
    return pd.DataFrame({"text": [" ".join(row) for row in words]}), (words == "good").sum(1)


def squares(n, seed=0):
    """24 × 24 images, and the number of bright squares in each."""
    rng = np.random.default_rng(seed)
    lit = rng.random((n, 4, 4)) < rng.uniform(0.05, 0.7, (n, 1, 1))
    grey = np.kron(lit, np.pad(np.full((4, 4), 200), 1)) + rng.integers(30, size=(n, 24, 24))
    return np.repeat(grey[..., None], 3, 3).astype(np.uint8), lit.sum((1, 2))


def clouds(n, seed=0):
    """Of 10 to 30 points, and how far each is stretched."""
    rng = np.random.default_rng(seed)
    stretch = rng.uniform(1, 4, n)
    return [rng.uniform(-1, 1, (rng.integers(10, 30), 3)) * [own, 1, 1] for own in stretch], stretch
