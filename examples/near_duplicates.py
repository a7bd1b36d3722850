"""Finds the texts that are slightly edited copies of earlier ones, by a radius search."""

import random
import string
import zlib

import numpy as np
from numpy.typing import NDArray

import calipers

COLUMNS, CHUNK, RADIUS = 256, 1000, 0.25


def embed(text: str) -> NDArray[np.float32]:
    """Hashed pairs of words. A sentence model's vectors could take the place of these."""
    vector, words = np.zeros(COLUMNS, np.float32), text.split()
    for start in range(len(words) - 1):
        code = zlib.crc32(" ".join(words[start : start + 2]).encode())
        vector[code % COLUMNS] += 1 if code >> 31 else -1
    return vector


def edited(text: str) -> str:
    words = text.split()
    words[random.randrange(len(words))] = random.choice(vocabulary)
    return " ".join(words)


random.seed(0)
vocabulary = ["".join(random.choices(string.ascii_lowercase, k=6)) for _ in range(2000)]
texts = [" ".join(random.choices(vocabulary, k=30)) for _ in range(3000)]
planted = {len(texts) + number: random.randrange(len(texts)) for number in range(200)}
texts += [edited(texts[source]) for source in planted.values()]

vectors = np.stack([embed(text) for text in texts])
index = calipers.Index(vectors, metric="cosine")
original_of = {}
# Chunks bound the memory of the lists, however many copies there are.
for start in range(0, len(texts), CHUNK):
    chunk = vectors[start : start + CHUNK]
    offsets, indices, _ = index.radius(chunk, RADIUS, exclude_self=True, self_offset=start)
    for row in np.flatnonzero(np.diff(offsets)):
        earliest = indices[offsets[row] : offsets[row + 1]].min()
        if earliest < start + row:
            original_of[start + row] = earliest

assert original_of == planted
print(f"{len(original_of)} of {len(texts)} texts are copies, and they are the planted ones")
