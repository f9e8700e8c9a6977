import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork
from pgmpy.readwrite import NETReader, XMLBIFReader

from kgml.classifiers.settings import Settings
from kgml.errors import KgmlError
from kgml.exchange.pgmpy_adapter import _bif_reader, from_pgmpy, to_pgmpy
from kgml.learning.learning import learn
from kgml.model.training import train
from kgml.network.network import Network
from kgml.spec.exporting import export

# Each file, with a target that has parents.
PUBLISHED = {
    "asia.bif": "lung",
    "asia.net": "B",
    "dog.bifxml": "dog-out",
    "child.bif": "Disease",
    "alarm.bif": "STROKEVOLUME",
    "insurance.bif": "Accident",
    "hailfinder.bif": "CombMoisture",
}

BIF = """network n { }
variable a { type discrete [ 2 ] { x, y }; }
variable b { type discrete [ 2 ] { 1, 2 }; property note = "variable {b}" ; }
probability ( a ) { table 0.25, 0.75; }
probability ( b | a ) { (y) 0.5, 0.5; (x) 0.1, 0.9; }"""


def assert_matches(rows, oracle, nodes, sources):
    for node in nodes:
        exact = oracle.query([node], sources, show_progress=False)
        seen = rows[node].astype(str).value_counts().reindex(exact.state_names[node], fill_value=0)
        error = np.sqrt(exact.values * (1 - exact.values).clip(0) * len(rows))
        assert (abs(seen - exact.values * len(rows)) <= 4.5 * error + 2 * (error > 0) + 1e-6).all()


@pytest.mark.parametrize(("name", "target"), PUBLISHED.items())
def test_published_networks_generate_pgmpys_distributions(kgml, shared_data, name, target):
    path = shared_data / "networks" / name
    reader = {".bif": _bif_reader(), ".net": NETReader, ".bifxml": XMLBIFReader}[path.suffix]
    model = reader(str(path)).get_model()
    oracle, leaf = VariableElimination(model), sorted(model.get_leaves())[0]
    learnt = kgml("learn", "--spec", path, "--target", target, "--out", "n", "--json").json
    assert set(learnt["nodes"][target]["parents"]) == set(model.get_parents(target)) != set()
    kgml(*["generate", "--network", "n", "--n", "5e4", "--out", "all.parquet"])
    assert_matches(pd.read_parquet("all.parquet"), oracle, model.nodes, None)

    prior = oracle.query([leaf], show_progress=False)
    rarest = prior.state_names[leaf][prior.values.argmin()]
    kgml(
        *["generate", "--network", "n", "--n", "5e4", "--out", "some.parquet", "--given"],
        f"{leaf}={rarest}",
    )
    rows = pd.read_parquet("some.parquet")
    assert set(rows[leaf].astype(str)) == {rarest}
    assert_matches(rows, oracle, set(model.nodes) - {leaf}, {leaf: rarest})


@pytest.mark.parametrize(("name", "target"), PUBLISHED.items())
def test_published_networks_serve_as_the_frozen_bin(shared_data, name, target):
    network = learn(spec=shared_data / "networks" / name, target=target)
    rows, fresh = network.generate(400), network.generate(400, seed=1)
    model = train(rows, target, network=network, settings=Settings(epochs=2))
    np.testing.assert_array_equal(
        model.network.class_log_probs(fresh), network.class_log_probs(fresh)
    )
    best = np.array(network.schema.classes)[network.class_log_probs(fresh).argmax(axis=1)]
    assert (model.predict(fresh).prediction.astype(str) == best).mean() > 0.85


@pytest.fixture(scope="module")
def awkward():
    rng = np.random.default_rng(0)
    status = ["Married, spouse absent", "(20, 30]", 'say "hi"', "table", "é", "e", "01", "1", "-1"]
    rows = {
        "marital status": rng.choice(status, 300),
        "$x$ // <b>": rng.normal(size=300).round(2),
        "income": rng.choice(["<=50K", ">50K"], 300),
    }
    return learn(pd.DataFrame(rows), "income", k=2)


def test_names_survive_bif_and_pyagrum_opens_it(awkward, tmp_path):
    export(awkward, path := tmp_path / "n.bif")
    again, names = learn(spec=path), awkward.schema.names
    assert again.schema == awkward.schema
    np.testing.assert_allclose(again.marginal(names), awkward.marginal(names), atol=1e-9)
    with warnings.catch_warnings(action="ignore"):
        import pyagrum
    theirs = pyagrum.LazyPropagation(pyagrum.loadBN(str(path)))
    for node, name in enumerate(names):
        np.testing.assert_allclose(theirs.posterior(node).toarray(), awkward.marginal([name]), 1e-5)


def test_names_survive_a_pgmpy_model(awkward):
    model, names = to_pgmpy(awkward), awkward.schema.names
    assert model.check_model()
    assert "Married, spouse absent" in model.states["marital status"]
    assert from_pgmpy(model).schema == awkward.schema
    np.testing.assert_allclose(from_pgmpy(model).marginal(names), awkward.marginal(names))


def test_a_pgmpy_models_integer_states_stay_integers():
    model = DiscreteBayesianNetwork([("a", "b")])
    model.add_cpds(TabularCPD("a", 2, [[0.2], [0.8]]))
    with pytest.raises(KgmlError, match="no table for 'b'"):
        from_pgmpy(model)
    model.add_cpds(TabularCPD("b", 2, [[1, 0.5], [0, 0.5]], ["a"], [2]))
    network = from_pgmpy(model, "b")
    np.testing.assert_allclose(network.marginal(["a", "b"]), [[0.2, 0], [0.4, 0.4]])
    assert network.generate(5).b.dtype == np.int64


@pytest.mark.parametrize("text", [BIF, BIF.replace("\n", " "), BIF.replace("; ", ";\r\n") + "// x"])
def test_bif_is_read_however_it_is_laid_out(write, text):
    joint = learn(spec=write(text, "n.bif")).marginal(["a", "b"])
    np.testing.assert_allclose(joint, [[0.025, 0.225], [0.375, 0.375]])


def test_a_net_file_that_pyagrum_wrote(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        import pyagrum
    theirs = pyagrum.fastBN("a{y|n}->c{lo|s0|hi}<-b[3]")
    pyagrum.saveBN(theirs, str(path := tmp_path / "n.net"))
    network = learn(spec=path)
    assert network.schema["c"].states == ("lo", "s0", "hi")
    wanted = theirs.cpt("c")[{"a": "n", "b": 1}]
    np.testing.assert_allclose(network.marginal(["c"], {"a": "n", "b": 1}), wanted, atol=1e-5)


def test_net_states_may_hold_spaces_and_tables_comments(write):
    text = """net { }
    node a { states = ("low risk" "(20, 30]"); }
    node b { states = ("5%" "no"); }
    potential (a) { data = (0.25 0.75); }
    potential (b | a) { data = ((0.1 0.9)  % a = low risk
                                (0.5 0.5)); % a = (20, 30]
    }"""
    network = learn(spec=write(text, "n.net"))
    assert [c.states for c in network.schema.columns] == [("low risk", "(20, 30]"), ("5%", "no")]
    np.testing.assert_allclose(network.marginal(["a", "b"]), [[0.025, 0.225], [0.375, 0.375]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BIF[:-20], "'b' has no table"),
        (BIF.replace("(x) 0.1, 0.9;", ""), r"'b' given \(x\)"),
        (BIF.replace("(x)", "(z)"), "cannot be read as BIF"),
        (BIF.replace("(x)", "default"), "'default' row"),
        (BIF.replace("( a ) { table 0.25, 0.75;", "( a | b ) { (1) 1, 0; (2) 0, 1;"), "cycle"),
        ("hello", "no variables"),
        ("<BIF><NETWORK>", "cannot be read as XMLBIF"),
    ],
)
def test_a_broken_file_is_refused(write, text, message):
    with pytest.raises(KgmlError, match=message):
        learn(spec=write(text, "n.bif"))


def test_a_file_for_data_with_other_columns_and_letter_case(write):
    rows = pd.DataFrame({"A": ["x", "y"] * 50, "c": ["p", "q"] * 50})
    network = learn(rows, "A", spec=write(BIF, "n.bif"))
    assert network.schema.names == ("A", "c", "b")
    np.testing.assert_allclose(network.marginal(["c"]), [0.25, 0.75], atol=0.01)


def test_export_draws_the_graph_with_names_as_text(kgml, awkward):
    awkward.save("n")
    for name in ("n.dot", "n.svg", "again.svg", "n.png"):
        kgml("export", "--network", "n", "--out", name)
    edges = set(re.findall(r'"(.*)" -> "(.*)";', Path("n.dot").read_text()))
    assert edges == {(a, b) for b, own in Network.load("n").parents.items() for a in own}
    assert "$x$ // &lt;b&gt;" in Path("n.svg").read_text()
    assert Path("n.svg").read_bytes() == Path("again.svg").read_bytes()
    assert Path("n.png").read_bytes().startswith(b"\x89PNG")
    assert ".bif" in kgml("export", "--network", "n", "--out", "n.docx", status=2).stderr


# P(y = yes | a, b). The parents differ in size, so that a wrong order cannot pass.
RISKS = np.array([[0.1, 0.2, 0.3], [0.6, 0.7, 1.0]])
XDSL = """<?xml version="1.0" encoding="ISO-8859-1"?><smile version="1.0"><nodes>
<cpt id="a"><state id="p"/><state id="q"/><probabilities>0.6 0.4</probabilities></cpt>
<cpt id="b"><state id="s1_below_30"/><state id="s2_30_65"/><state id="s3_65_up"/>
  <probabilities>0.5 0.3 0.2</probabilities></cpt>
<cpt id="y"><state id="no"/><state id="yes"/><parents>a b</parents>
  <probabilities>0.9 0.1 0.8 0.2 0.7 0.3 0.4 0.6 0.3 0.7 0 1</probabilities></cpt>
<deterministic id="d"><state id="off"/><state id="on"/><parents>b</parents>
  <resultingstates>on off on</resultingstates></deterministic>
<utility id="u"><parents>y</parents><utilities>0 1</utilities></utility>
</nodes></smile>"""
DNE = """// ~->[DNET-1]->~
bnet n { comment = "a } in \\"quotes\\"; // and more";
define node Binary { kind = NATURE; discrete = TRUE; states = (no, yes); };
node Title { kind = CONSTANT; title = "x"; };
node a { states = (p, q); parents = (); probs = (0.6, 0.4); visual V { center = (1, 2); }; };
node b { discrete = FALSE; states = (young, mid, old); levels = (-INFINITY, 30, 65, INFINITY);
  probs = (0.5, 0.3, 0.2); };
node y (Binary) { parents = (a, b); /* no yes */
  probs = (((0.9, 0.1), (0.8, 0.2), (0.7, 0.3)),   // p
           ((0.4, 0.6), (0.3, 0.7), (@imposs, 1))); };
node d { chance = DETERMIN; states = (off, on); parents = (b); functable = (on, #0, on); };
};"""
UNSORTED_BIF = """network n {}
variable a { type discrete [2] { p, q }; }
variable b { type discrete [3] { 30-64, 65+, <30 }; }
variable y { type discrete [2] { no, yes }; }
variable d { type discrete [2] { off, on }; }
probability (a) { table 0.6, 0.4; }
probability (b) { table 0.3, 0.2, 0.5; }
probability (d | b) { (<30) 0, 1; (30-64) 1, 0; (65+) 0, 1; }
probability (y | a, b) { (p, <30) 0.9, 0.1; (p, 30-64) 0.8, 0.2; (p, 65+) 0.7, 0.3;
  (q, <30) 0.4, 0.6; (q, 30-64) 0.3, 0.7; (q, 65+) 0, 1; }"""


@pytest.mark.parametrize("ages", [None, np.arange(18, 90), np.arange(18.5, 90)])
@pytest.mark.parametrize(
    ("name", "text"), [("n.xdsl", XDSL), ("n.dne", DNE), ("n.bif", UNSORTED_BIF)], ids=list("xdb")
)
def test_each_tools_tables_and_intervals(write, name, text, ages):
    rows = None if ages is None else pd.DataFrame({"b": ages, "y": ["no", "yes"] * 36})
    network = learn(rows, "y", spec=write(text, name))
    sizes = np.outer([0.6, 0.4], [0.5, 0.3, 0.2])
    np.testing.assert_allclose(network.marginal(["a", "b", "y"])[..., 1], sizes * RISKS)
    np.testing.assert_allclose(network.marginal(["d"]), [0.3, 0.7])
    if rows is not None:
        assert network.schema["b"].cuts == (30, 65)
        assert set(network.generate(200).b) <= set(ages)


@pytest.mark.parametrize(
    ("text", "name", "levels"),
    [(DNE, "n.dne", ("young", "mid", "old")), (XDSL, "n.xdsl", ("under 30", "30 to 64", "65+"))],
    ids=["names", "bands"],
)
def test_intervals_meet_a_column_of_words(write, text, name, levels):
    rows = pd.DataFrame({"b": levels * 20, "y": ["no", "yes"] * 30})
    assert learn(rows, "y", spec=write(text, name)).schema["b"].levels == levels


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("n.xdsl", XDSL.replace("deterministic", "noisymax"), "'d' .* noisymax.* general chance"),
        ("n.xdsl", XDSL.replace("utility", "decision"), "'u' is a decision"),
        ("n.xdsl", XDSL.replace("0.7 0 1", "0.7 0"), "'y' has 11 numbers, not 12"),
        ("n.xdsl", XDSL.replace("on off on", "on of on"), r"'d' given \(s2_30_65\)"),
        ("n.xdsl", XDSL[:300], "cannot be read as XDSL"),
        ("n.xdsl", XDSL.replace("30_65", "35_65"), "does not end where 's2_35_65' begins"),
        ("n.dne", DNE[:-3], "ends inside a block"),
        ("n.dne", DNE.replace("@imposs", "@undef"), r"'y' given \(q, old\)"),
        ("n.dne", DNE.replace("functable", "equation"), "'d' has no table"),
        ("n.dsc", "belief network", "BIF"),
        ("n.neta", "\0", r"save it as \.dne"),
    ],
    ids=range(11),
)
def test_what_a_vendors_file_cannot_give_is_named(write, name, text, message):
    rows = pd.DataFrame({"b": range(18, 90), "y": ["no", "yes"] * 36})
    with pytest.raises(KgmlError, match=message):
        learn(rows, "y", spec=write(text, name))


def test_marginals_alone_bring_their_columns_and_their_assumption(write, caplog):
    spec = write("marginals: [{columns: [sex], counts: {F: 6, M: 4}}]")
    network = learn(spec=spec, marginals=pd.DataFrame({"y": ["no", "yes"], "n": [8, 2]}))
    np.testing.assert_allclose(network.marginal(["sex", "y"]), np.outer([0.6, 0.4], [0.8, 0.2]))
    assert "'sex' and 'y', are taken to be independent" in caplog.text


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_name_that_no_font_has_gets_a_plain_note(tmp_path, caplog):
    name = "\U0010fff0"  # of a plane for private use
    network = learn(pd.DataFrame({name: ["a", "b", "b"] * 20, "y": ["no", "yes"] * 30}), "y")
    export(network, tmp_path / "n.svg")
    assert f"{name}</text>" in (tmp_path / "n.svg").read_text() and not caplog.text
    export(network, tmp_path / "n.png")
    assert "No installed font" in caplog.text


@pytest.mark.parametrize("name", ["a.net", "a.xdsl", "a.xmlbif"])
def test_an_empty_network_file_is_called_empty(write, name):
    with pytest.raises(KgmlError, match=f"{name} is empty"):
        learn(spec=write(" \n", name))
