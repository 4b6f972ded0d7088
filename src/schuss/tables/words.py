"""Free text as words."""

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from schuss.tables.arrow import Array, factorise, rewrite, to_numpy

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}]"  # Scripts without spaces: each character is a word.
_LONGEST_WORD = 60


def word_counts(values: Array) -> NDArray[np.float64]:
    """Roughly how many words a reader sees in each string."""
    spaced = rewrite(values, UNSPACED * 2, "x ")
    return np.asarray(1.0 + to_numpy(pc.count_substring(spaced, " ")))


def split_words(values: Array) -> tuple[Array, NDArray[np.int64], NDArray[np.int64]]:
    """The distinct words, and one (string, word) pair of positions for each word that a string contains.

    A word is a run of letters and digits in lower case, or one symbol such as a currency sign or an emoji.
    """
    spaced = rewrite(pc.utf8_lower(values), rf"({UNSPACED}|[\p{{Sc}}\p{{So}}])", r" \1 ")
    chunks = pc.utf8_split_whitespace(spaced)
    # The slow pattern sees each distinct chunk once, not every word of every row.
    distinct, chunk_codes = factorise(chunks.flatten())
    pieces = pc.split_pattern_regex(distinct, r"[^\pL\pN\pM\p{Sc}\p{So}]+")
    words, piece_codes = factorise(pieces.flatten())
    owners, positions = spread(to_numpy(pc.list_value_length(pieces)), chunk_codes)
    strings, codes = to_numpy(pc.list_parent_indices(chunks))[owners], piece_codes[positions]
    lengths = to_numpy(pc.utf8_length(words))
    usable = ((lengths > 0) & (lengths <= _LONGEST_WORD))[codes]
    pairs = np.sort(strings[usable] * len(words) + codes[usable])
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    return words, *np.divmod(pairs, max(1, len(words)))


def spread(sizes: NDArray[np.integer], picks: NDArray[np.integer]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Items lie end to end in groups of these sizes. List those of each picked group, as (pick, item)."""
    taken = sizes[picks]
    owners = np.repeat(np.arange(len(picks)), taken)
    shifts = np.cumsum(sizes)[picks] - np.cumsum(taken)
    return owners, np.arange(len(owners)) + shifts[owners]
