"""What `train` says when it is done."""

from types import SimpleNamespace

import pytest

from kgml import Settings, Source, train
from kgml.classifiers.wbdf.training.shuffling import ShuffledRows
from kgml.report.training import training_summary


def test_the_generated_rows_that_were_drawn_on_are_counted(make_loans, monkeypatch):
    taken, batches = {}, ShuffledRows.batches

    def counted(store, size, *, skip=0):
        for place, batch in enumerate(batches(store, size, skip=skip), skip):
            taken.setdefault(len(store), {})[place] = len(batch)
            yield batch

    monkeypatch.setattr(ShuffledRows, "batches", counted)
    mix = {"real": make_loans(100), "drawn": Source(make_loans(1000, seed=1), 2, generated=True)}
    model = train(mix, "default", settings=Settings(architecture="lr", epochs=2))
    drawn, validated, _, saved = training_summary(model, "model", None)
    assert drawn == f"Training drew on {sum(taken[1000].values())} of the 1,000 rows of drawn."
    assert "rows held out of real: log loss" in validated
    assert saved.endswith("after epoch 2, because it had reached the limit of --epochs.")


@pytest.mark.parametrize(
    ("epochs", "reason"),
    [(1, "no part has weights"), (4, "loss had stalled"), (5, "limit of --epochs")],
)
def test_it_says_why_training_stopped(epochs, reason):
    about = {"sources": {}, "best_epoch": 1, "validation_rows": 0, "schedule": {"epochs": 5}}
    model = SimpleNamespace(about=about, history=[{}] * epochs)
    (said,) = training_summary(model, "model", None)
    assert f"stopped after epoch {epochs}, because" in said and reason in said
