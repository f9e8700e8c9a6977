"""The BIN inside a model: frozen, or trained by Eq. 6 or 7."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import log_softmax

from kgml.classifiers.mix_sources import Source
from kgml.classifiers.settings import Settings
from kgml.classifiers.wbdf.training.parts import PartTrainer
from kgml.data.schema import fit_schema
from kgml.model.model import Model
from kgml.model.training import train
from kgml.network.fitting import fit_frame

KINDS = {"city": "categorical", "age": "numeric", "income": "numeric", "owner": "categorical"}


@pytest.fixture(scope="module")
def network(make_loans):
    reference = make_loans(1500, seed=1)
    return fit_frame(reference, fit_schema(reference, "default", KINDS), k=2)


def broad_logits(model, rows):
    with torch.no_grad():
        return log_softmax(
            model.classifier.net.parts["broad"](model.classifier.inputs.batch(rows)).numpy(), axis=1
        )


def log_table_entries(network, codes):
    """(rows, classes, nodes): each table's log entry for the row under each class."""
    entries = np.empty((len(codes), 2, len(network.parents)))
    for label, (place, node) in product(range(2), enumerate(network.parents)):
        codes[:, network.schema.index("default")] = label
        entries[:, label, place] = network.log_probs(node, codes)
    return entries


def test_a_frozen_bin_is_unchanged_by_training(network, make_loans, tmp_path):
    network.save(tmp_path / "before")
    rows, unseen = make_loans(500), make_loans(200, seed=9)
    mix = {"generated": Source(network.generate(800), generated=True), "biased": rows}
    train(mix, "default", network=network, settings=Settings(epochs=3)).save(tmp_path / "model")
    for file in (tmp_path / "before").iterdir():
        assert file.read_bytes() == (tmp_path / "model" / "bin" / file.name).read_bytes()
    literal = log_table_entries(network, network.schema.encode(unseen)).sum(axis=2)
    found = broad_logits(Model.load(tmp_path / "model"), unseen)
    np.testing.assert_allclose(found, log_softmax(literal, axis=1), atol=1e-5)


def trained_entries(model, codes):
    """As `log_table_entries`, with the change that training made to each cell."""
    part = model.classifier.net.parts["broad"]
    change = (part.log_tables() - part.counted).detach().numpy()
    changes = change[model.classifier.inputs.cells.find(codes)].transpose(0, 2, 1)
    return log_table_entries(model.network, codes) + changes


def test_equation_7_keeps_every_table_summing_to_1_throughout(network, make_loans, monkeypatch):
    step, worst = PartTrainer._step, []

    def checked_step(trainer, *rest):
        step(trainer, *rest)
        part = trainer.net.parts["broad"]
        totals = np.bincount(part.groups.flatten(), part.log_tables().detach().exp().flatten())
        worst.append(np.abs(totals - 1).max())

    monkeypatch.setattr(PartTrainer, "_step", checked_step)
    settings = Settings(broad="eq7", epochs=4, patience=0, learning_rate=0.1)
    model = train(make_loans(400), "default", network=network, settings=settings)
    assert len(worst) > 20 and max(worst) < 1e-5
    assert model.classifier.net.parts["broad"].shift.abs().max() > 0.05

    # And over every state of every node, seen in training or not.
    schema = network.schema
    codes = np.array(list(product(*map(range, schema.sizes[:-1]), [0])), dtype=np.int32)
    tables = np.exp(trained_entries(model, codes)).reshape(*schema.sizes, -1)
    for place, node in enumerate(network.parents):
        np.testing.assert_allclose(tables[..., place].sum(axis=schema.index(node)), 1, atol=1e-4)


def test_equation_7_is_the_softmax_of_the_summed_log_tables(network, make_loans, tmp_path):
    settings = Settings(architecture="b", epochs=3, learning_rate=0.03)
    train(make_loans(400), "default", network=network, settings=settings).save(tmp_path / "m")
    model, rows = Model.load(tmp_path / "m"), make_loans(200, seed=9)
    literal = trained_entries(model, network.schema.encode(rows)).sum(axis=2)
    np.testing.assert_allclose(broad_logits(model, rows), log_softmax(literal, axis=1), atol=1e-4)
    assert np.abs(broad_logits(model, rows) - network.class_log_probs(rows)).max() > 0.01


def test_equation_6_weighs_each_log_table_entry(network, make_loans):
    rows = make_loans(400)
    settings = Settings(architecture="b", broad="eq6", epochs=3, learning_rate=0.03)
    model = train(rows, "default", network=network, validation=rows, settings=settings)
    codes = network.schema.encode(rows)
    b = (
        1
        + model.classifier.net.parts["broad"]
        .shift.detach()
        .numpy()[model.classifier.inputs.cells.find(codes)]
    )
    literal = (b.transpose(0, 2, 1) * log_table_entries(network, codes)).sum(axis=2)
    assert np.abs(b - 1).max() > 0.01
    np.testing.assert_allclose(broad_logits(model, rows), log_softmax(literal, axis=1), atol=1e-4)


@pytest.mark.parametrize("brought_along", [False, True])
def test_a_rows_own_count_is_kept_out_of_its_bin_output(brought_along):
    rng = np.random.default_rng(0)
    level = rng.integers(500, size=4000)
    every = pd.DataFrame({"x": [f"v{n}" for n in level]})
    every["y"] = np.where(rng.random(4000) < 0.2 + 0.6 * (level % 2), "v", "u")
    rows, fresh = every[:2000], every[2000:]
    network = (
        fit_frame(rows, fit_schema(rows, "y", {"x": "categorical"})) if brought_along else None
    )
    settings = Settings(architecture="b", freeze=("broad",), epochs=1)
    model = train(rows, "y", network=network, settings=settings)

    def loss(table):
        labels = (table.y == "v").to_numpy(int)
        return -model.network.class_log_probs(table)[np.arange(len(table)), labels].mean()

    assert loss(rows) < loss(fresh) - 0.07
    assert model.history[0]["training_loss"] == pytest.approx(loss(fresh), abs=0.03)
