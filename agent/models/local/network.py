"""Runs the graph, and holds the keys and values of the tokens that it has read, each token's in one cell."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from midrun.common.cores import usable_cores
from midrun.common.telemetry import disable_onnx_telemetry


@dataclass(frozen=True)
class Piece:
    """One conversation's share of a pass."""

    before: list[int]
    """The cells of all its earlier tokens. Another piece of the same pass may be filling them."""
    tokens: list[int]
    cells: list[int]
    """Where `tokens` are to be kept."""
    wanted: int
    """After how many of the last tokens a prediction is wanted."""


class Network:
    def __init__(self, folder: Path, capacity: int) -> None:
        disable_onnx_telemetry()
        from midrun.common.onnx_sessions import eight_bits_overflow, open_session

        config = json.loads((folder / "config.json").read_text())
        heads, key_heads = config["num_attention_heads"], config["num_key_value_heads"]
        width = config["hidden_size"] // heads
        self.capacity = capacity
        self._heads_a_key = heads // key_heads
        self._frequencies = np.tile(config["rope_theta"] ** -(np.arange(0, width, 2) / width), 2)
        self._cache = np.zeros((config["num_hidden_layers"], 2 * key_heads, capacity, width), np.float16)
        self._session = open_session(folder / "model.onnx", usable_cores(), eight_bits_overflow())

    def read(self, pieces: list[Piece]) -> list[NDArray[np.float32]]:
        """The wanted logits of each piece."""
        new = np.array([cell for piece in pieces for cell in piece.cells])
        old = np.setdiff1d(np.array([cell for piece in pieces for cell in piece.before], np.int64), new)
        ends = np.cumsum([len(piece.tokens) for piece in pieces])
        positions = [len(piece.before) + offset for piece in pieces for offset in range(len(piece.tokens))]
        wanted = [row for piece, end in zip(pieces, ends, strict=True) for row in range(end - piece.wanted, end)]
        angles = np.outer(positions, self._frequencies)
        inputs = {
            "tokens": np.array([token for piece in pieces for token in piece.tokens], np.int64),
            "wanted": np.array(wanted, np.int64),
            "cells": old,
            "mask": self._mask(pieces, np.concatenate([old, new])),
            "cos": np.cos(angles).astype(np.float32),
            "sin": np.sin(angles).astype(np.float32),
        }
        layers = {f"cache{index}": layer for index, layer in enumerate(self._cache)}
        logits, *fresh = self._session.run(None, inputs | layers)
        self._cache[:, :, new] = fresh
        return np.split(logits, np.cumsum([piece.wanted for piece in pieces])[:-1])

    def _mask(self, pieces: list[Piece], seen: NDArray[np.int64]) -> NDArray[np.float32]:
        column_of = np.zeros(self.capacity, np.int64)
        column_of[seen] = np.arange(len(seen))
        masks = []
        for piece in pieces:
            mask = np.full((len(piece.tokens), len(seen)), -np.inf, np.float32)
            mask[:, column_of[piece.before]] = 0
            mask[:, column_of[piece.cells]] = np.where(np.tri(len(piece.tokens)), 0, -np.inf)
            masks.append(mask)
        return np.concatenate(masks * self._heads_a_key)
