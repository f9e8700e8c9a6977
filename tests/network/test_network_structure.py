import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mutual_info_score

from kgml.errors import KgmlError
from kgml.network.fitting import fit_frame
from kgml.network.structure import Information


def feature_edges(network):
    parents = network.parents
    return {frozenset((a, b)) for b in parents for a in parents[b] if a != "y"}


def test_information_equals_scikit_learns_less_its_bias(make_chain):
    frame = make_chain(20_000)
    states = {name: frame[name].to_numpy() for name in frame}
    information = Information(states, "y", np.random.default_rng(0))
    bias = 2 * 2 / (2 * len(frame))
    assert information.with_target()[1] == pytest.approx(
        mutual_info_score(frame.y, frame.x1) - bias
    )
    within = [len(part) * mutual_info_score(part.x0, part.x2) for _, part in frame.groupby("y")]
    assert information.between_features()[0, 2] == pytest.approx(
        sum(within) / len(frame) - 3 * bias
    )


def test_tan_finds_the_planted_chain_as_pgmpy_does(make_chain, schema_of):
    frame = make_chain(2000)[["x3", "x0", "y", "x4", "x2", "x1"]]
    edges = feature_edges(fit_frame(frame, schema_of(frame, "y"), structure="tan"))
    with warnings.catch_warnings(action="ignore"):
        from pgmpy.estimators import TreeSearch

        search = TreeSearch(frame, root_node="x0", n_jobs=1)
        theirs = search.estimate("tan", class_node="y", show_progress=False)
    assert edges == {frozenset(edge) for edge in theirs.edges if "y" not in edge}
    assert edges == {frozenset((f"x{i}", f"x{i + 1}")) for i in range(4)}


@pytest.mark.parametrize("k", [0, 1, 3])
def test_kdb_gives_each_feature_the_target_and_k_earlier_features(make_chain, schema_of, k):
    frame = make_chain(500)
    parents = list(fit_frame(frame, schema_of(frame, "y"), k=k).parents.values())
    assert [len(own) for own in parents] == [0, *(1 + min(k, i) for i in range(5))]
    assert all(own[0] == "y" for own in parents[1:])


def test_a_column_of_many_meaningless_levels_is_nobodys_parent(make_chain, schema_of):
    frame = make_chain(3000).assign(noise=np.random.default_rng(1).integers(1500, size=3000))
    frame["x0"] = frame.x0 + (frame.y == 0) * (frame.index % 3 == 0)  # tells a little of the class
    network = fit_frame(frame, schema_of(frame, "y"), k=1)
    assert all("noise" not in own for own in network.parents.values())


@pytest.mark.parametrize("purpose", ["generate", "classify"])
def test_k_is_as_large_as_held_out_rows_need(schema_of, purpose):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=6000)
    apart = pd.DataFrame({name: y + rng.integers(3, size=6000) for name in "abc"} | {"y": y})
    assert fit_frame(apart, schema_of(apart, "y"), purpose=purpose).about["k"] == 0
    a, b = rng.integers(2, size=(2, 6000))
    parity = pd.DataFrame({"a": a, "b": b, "c": a ^ b ^ y ^ (rng.random(6000) < 0.1), "y": y})
    network = fit_frame(parity, schema_of(parity, "y"), purpose=purpose)
    assert network.about["k"] == 2
    assert (network.class_log_probs(parity).argmax(axis=1) == y).mean() > 0.88


@pytest.mark.parametrize(
    ("options", "message"),
    [({"structure": "tan", "k": 3}, "k = 1"), ({"k": -1}, "0 to 20"), ({"structure": "x"}, "kdb")],
)
def test_options_that_cannot_act_are_refused(make_chain, schema_of, options, message):
    frame = make_chain(20)
    with pytest.raises(KgmlError, match=message):
        fit_frame(frame, schema_of(frame, "y"), **options)
