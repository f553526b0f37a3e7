"""From a line reader's frames to text. The last symbol is the blank."""

import numpy as np

from mnist_lit.formats.image_set import Array

Text = tuple[int, ...]  # Symbols


def best_path(frames: Array) -> tuple[Text, Array]:
    """The likeliest symbol of each frame (T, symbols), merged and without blanks, and where."""
    path = frames.argmax(1)
    places = np.flatnonzero((np.diff(path, prepend=-1) != 0) & (path != frames.shape[1] - 1))
    return tuple(path[places].tolist()), places


def probabilities(frames: Array, text: Text) -> Array:
    """(N,) of one text, summed over all its paths through log-probabilities (N, T, symbols)."""
    states = np.full(2 * len(text) + 1, frames.shape[2] - 1)  # Blanks around every symbol.
    states[1::2] = text
    may_skip = states[2:] != states[:-2]  # A blank may be left out, unless it parts two equals.
    emitted = np.exp(frames[:, :, states].astype(np.float64))
    reached = np.zeros((len(frames), len(states)))
    reached[:, :2] = emitted[:, 0, :2]
    for step in emitted.swapaxes(0, 1)[1:]:
        before, reached = reached, reached.copy()
        reached[:, 1:] += before[:, :-1]
        reached[:, 2:] += before[:, :-2] * may_skip
        reached *= step
    return np.asarray(reached[:, -2:].sum(1))
