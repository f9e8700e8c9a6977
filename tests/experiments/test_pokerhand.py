from collections import Counter
from itertools import combinations, permutations
from math import comb

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chisquare

from kgml.errors import KgmlError
from kgml.experiments.pokerhand import HANDS, best_hands, pokerhand

# The ways to be dealt each of HANDS from one deck.
EXACT = {
    4: [177_408, 82_368, 2_808, 2_496, 2_772, 2_816, 0, 13, 44, 0],
    5: [1_302_540, 1_098_240, 123_552, 54_912, 10_200, 5_108, 3_744, 624, 36, 4],
    6: [6_612_900, 9_730_740, 2_532_816, 732_160, 361_620, 205_792, 165_984, 14_664, 1_656, 188],
}


def every_hand(in_each_suit):
    hands = np.zeros((1, 0), dtype=np.int8)
    for suit, n in enumerate(filter(None, in_each_suit)):
        more = np.array(list(combinations(range(13 * suit, 13 * suit + 13), n)), dtype=np.int8)
        hands = np.hstack([hands.repeat(len(more), axis=0), np.tile(more, (len(hands), 1))])
    return hands


def cards_of(table):
    suits, ranks = (table.filter(like=name).to_numpy(int) - 1 for name in ("suit", "rank"))
    return 13 * suits + ranks


def by_the_rules(cards):
    if len(cards) > 5:
        return max(map(by_the_rules, combinations(cards, 5)))
    ranks = sorted(card % 13 for card in cards)
    ace_high = sorted(rank or 13 for rank in ranks)
    flush = len({card // 13 for card in cards}) == 1
    straight = any(r == list(range(r[0], r[0] + len(r))) for r in (ranks, ace_high))
    if flush and straight:
        return 9 if ace_high == [9, 10, 11, 12, 13] else 8
    sets = tuple(sorted(n for n in Counter(ranks).values() if n > 1))
    return max(
        {(): 0, (2,): 1, (2, 2): 2, (3,): 3, (2, 3): 6, (4,): 7}[sets], 5 * flush, 4 * straight
    )


@pytest.mark.parametrize("n_cards", EXACT)
def test_every_hand_of_the_deck_gives_the_exact_counts(n_cards):
    # Suits are interchangeable, so one order of each split into suits stands for all its orders.
    splits = {tuple(sorted(s, reverse=True)) for s in np.ndindex((7,) * 4) if sum(s) == n_cards}
    counts = sum(
        len(set(permutations(split))) * np.bincount(best_hands(every_hand(split)), minlength=10)
        for split in splits
    )
    assert counts.tolist() == EXACT[n_cards]
    assert counts.sum() == comb(52, n_cards)


@pytest.mark.parametrize("n_cards", EXACT)
def test_the_deal_is_fair_and_labelled_by_the_rules(n_cards):
    table = pokerhand(n_cards, 100_000, seed=1)
    cards = cards_of(table)
    assert table.shape == (100_000, 2 * n_cards + 1)
    assert (np.diff(np.sort(cards)) > 0).all()
    for place in cards.T:
        assert chisquare(np.bincount(place, minlength=52)).pvalue > 1e-4
    expected = len(table) * np.array(EXACT[n_cards]) / comb(52, n_cards)
    dealt = table["hand"].value_counts().reindex(HANDS, fill_value=0)
    assert (abs(dealt - expected) <= 4 * np.sqrt(expected)).all()
    some = table.groupby("hand").head(60)
    assert [HANDS[by_the_rules(hand)] for hand in cards_of(some).tolist()] == some["hand"].tolist()


def test_five_cards_are_labelled_as_in_the_uci_table(shared_data):
    table = pd.read_parquet(shared_data / "tables" / "poker.parquet")
    assert best_hands(cards_of(table)).tolist() == table["hand"].tolist()


def test_the_seed_decides_the_deal():
    assert pokerhand(4, 50, seed=3).equals(pokerhand(4, 50, seed=3))
    assert not pokerhand(4, 50, seed=3).equals(pokerhand(4, 50, seed=4))


def test_other_sizes_are_refused():
    with pytest.raises(KgmlError, match="4, 5 or 6 cards, not 7"):
        pokerhand(7, 10)
