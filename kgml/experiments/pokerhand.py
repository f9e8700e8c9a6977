"""The synthetic Pokerhand tables of section 4.1.1: hands of 4, 5 or 6 cards, dealt at random."""

import numpy as np
import pandas as pd

from kgml.data.arrays import Array, Bools
from kgml.errors import KgmlError

HANDS = (
    "nothing",
    "pair",
    "two pairs",
    "three of a kind",
    "straight",
    "flush",
    "full house",
    "four of a kind",
    "straight flush",
    "royal flush",
)
SIZES = (4, 5, 6)
_SUITS, _RANKS = 4, 13


def pokerhand(n_cards: int, n_rows: int, *, seed: int = 0) -> pd.DataFrame:
    """Columns suit1, rank1, suit2, ... as in the UCI table (rank 1 is the ace), and `hand`."""
    if n_cards not in SIZES:
        raise KgmlError(f"A Pokerhand has 4, 5 or 6 cards, not {n_cards}.")
    rng = np.random.default_rng(seed)
    cards = np.empty((n_rows, n_cards), dtype=np.int8)
    misdealt = np.arange(n_rows)
    while len(misdealt):
        cards[misdealt] = rng.integers(_SUITS * _RANKS, size=(len(misdealt), n_cards))
        misdealt = misdealt[(np.diff(np.sort(cards[misdealt])) == 0).any(axis=1)]
    suits, ranks = np.divmod(cards, _RANKS)
    columns: dict[str, Array] = {}
    for place in range(n_cards):
        columns[f"suit{place + 1}"] = suits[:, place] + 1
        columns[f"rank{place + 1}"] = ranks[:, place] + 1
    return pd.DataFrame(columns | {"hand": np.array(HANDS, dtype=object)[best_hands(cards)]})


def best_hands(cards: Array) -> Array:
    """(n,) positions in HANDS, for (n, 4 to 6) cards numbered suit * 13 + rank with the ace at 0.

    Six cards count as their best five. With four, a straight or a flush takes all four, and no
    straight flush is royal, which leaves the paper's eight classes.
    """
    needed = min(cards.shape[1], 5)
    held = (1 << cards.astype(np.int64)).sum(axis=1)
    # From here on, a set of ranks is a 13-bit number.
    suits = [(held >> (suit * _RANKS) & 2**_RANKS - 1).astype(np.int16) for suit in range(_SUITS)]
    a, b, c, d = suits
    once, thrice, four_times = a | b | c | d, a & b & (c | d) | (a | b) & c & d, a & b & c & d
    n_pairs = np.bitwise_count(a & b | c & d | (a | b) & (c | d))

    def in_one_suit(tests: list[Array]) -> Bools:
        return np.asarray(np.any(tests, axis=0))

    runs = [_runs(suit, needed) for suit in suits]
    qualifies = {
        "pair": n_pairs >= 1,
        "two pairs": n_pairs >= 2,
        "three of a kind": thrice > 0,
        "straight": _runs(once, needed) > 0,
        "flush": in_one_suit([np.bitwise_count(suit) >= needed for suit in suits]),
        "full house": (thrice > 0) & (n_pairs >= 2),
        "four of a kind": four_times > 0,
        "straight flush": in_one_suit(runs),
        "royal flush": in_one_suit([run >> (_RANKS - 4) for run in runs]) & (needed == 5),
    }
    best = np.zeros(len(cards), dtype=np.int8)
    for hand, rows in qualifies.items():
        best[rows] = HANDS.index(hand)
    return best


def _runs(ranks: Array, length: int) -> Array:
    """The ranks at which `length` in a row begin. The ace also follows the king."""
    ranks = ranks | (ranks & 1) << _RANKS
    return np.asarray(np.bitwise_and.reduce([ranks >> step for step in range(length)]))
