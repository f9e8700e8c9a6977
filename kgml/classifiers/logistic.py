"""scikit-learn's logistic or ridge regression, additive in the columns: one table for each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from kgml.classifiers.additive import Additive, pack_terms, unpack_terms
from kgml.classifiers.mix import Mix, typical_codes
from kgml.classifiers.mix_sources import Source
from kgml.classifiers.protocol import Record
from kgml.data.arrays import Floats, Ints
from kgml.data.roles import Roles
from kgml.data.row_functions import Lookup, summed
from kgml.data.saving import Bundle
from kgml.data.schema import Schema
from kgml.data.target import CONTRAST
from kgml.stats.softmax import log_normalised

_PENALTY = 8.0  # in rows, for an amount that the columns do not explain
UNSEEN_LOGIT = -15.0  # of a class that no row has


@dataclass(frozen=True, eq=False)
class Logistic:
    kind: ClassVar[str] = "logistic"

    schema: Schema
    record: Record
    terms: tuple[Lookup, ...]  # the intercepts, then one for each column

    def log_probs(self, frame: pd.DataFrame) -> Floats:
        return log_normalised(summed(self.terms, frame, self.schema.n_logits))

    def pack(self, folder: Path) -> Bundle:
        return pack_terms(self.terms)

    @classmethod
    def unpack(cls, saved: Bundle, schema: Schema, record: Record, folder: Path) -> Self:
        return cls(schema, record, unpack_terms(saved))


class LogisticLearner:
    def fit(
        self, sources: Mapping[str, Source], roles: Roles, classes: Sequence[object], seed: int
    ) -> Logistic:
        mix = Mix.open(sources, roles, holds_out=False, seed=seed)
        schema, rows = mix.fit_schema(classes, None), mix.sample
        labels, weights = mix.labels_and_weights(schema)
        columns = [schema[name] for name in schema.features]
        additive, used = Additive(columns, rows, precise=schema.is_amount), weights > 0
        inputs, label = additive.inputs[used], Logistic.kind
        if schema.is_amount:
            logits = _least_squares(inputs, mix.standardised(schema)[used], weights[used])
            label = "linear"
        else:
            logits = _multinomial(inputs, labels[used], weights[used], len(schema.classes))
        about = mix.about(schema, seed, library="scikit-learn") | {"label": label}
        record = Record(typical_codes(schema, rows), about, rows=mix.real_rows(schema))
        return Logistic(schema, record, additive.lookups(logits[0], logits[1:], weights))


def _multinomial(inputs: Any, labels: Ints, weights: Floats, n_classes: int) -> Floats:
    """(1 + inputs, classes): the intercepts, then the slopes."""
    from sklearn.linear_model import LogisticRegression

    fit = LogisticRegression(max_iter=1000).fit(inputs, labels, weights)
    # With two classes, scikit-learn gives only the second one's logits.
    fitted = np.vstack([fit.intercept_, fit.coef_.T])
    logits = np.zeros((len(fitted), n_classes))
    logits[0] = UNSEEN_LOGIT
    logits[:, fit.classes_] = fitted if fitted.shape[1] > 1 else fitted * CONTRAST
    return logits


def _least_squares(inputs: Any, amounts: Floats, weights: Floats) -> Floats:
    """The same for standardised amounts. The penalty follows the noise that a first fit leaves."""
    from sklearn.linear_model import Ridge

    noise = 1.0
    for _ in range(2):
        fit = Ridge(_PENALTY * noise, solver="lsqr", tol=1e-7).fit(inputs, amounts, weights)
        noise = float(np.average((amounts - fit.predict(inputs)) ** 2, weights=weights))
    return np.outer(np.append(fit.intercept_, fit.coef_), CONTRAST)
