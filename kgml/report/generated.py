"""The result of `generate --check` as a user gets it."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Self

from kgml.diagnosis.copying import Copying, CopyRate
from kgml.diagnosis.fidelity import Distance, Fidelity
from kgml.network.network import Network
from kgml.report.text import aligned, strict_json

_NO_GUARANTEE = (
    "This is a measurement, and no guarantee of privacy: rows that copy nobody can still reveal "
    "something about someone."
)
_COPIED = {
    "rare": "A rare real row",
    "any": "Any real row",
    "learnt": "A row that the network learnt from",
}

_FURTHEST = 3  # columns, and pairs, that are listed though none differs
_MOST_LISTED = 8
_NEARLY_ALL = 0.99


@dataclass(frozen=True, eq=False, repr=False)
class GeneratedCheck:
    """How like real rows generated ones are, and how often they copy one."""

    fidelity: Fidelity
    moved_to: tuple[str, ...] = ()  # the published tables that the network was made to meet

    @classmethod
    def of(cls, fidelity: Fidelity, network: Network) -> Self:
        return cls(fidelity, tuple(table["name"] for table in network.about.get("marginals", ())))

    @property
    def differs(self) -> bool:
        """Whether a column, a pair or the classifier tells the rows apart beyond chance."""
        return self.fidelity.differs

    @property
    def copies_too_often(self) -> bool:
        """Whether generated rows are copies more often than a holdout's, beyond chance."""
        return any(rate.excess for rate in self.fidelity.copying.rates)

    def to_json(self) -> dict[str, Any]:
        verdicts = {"differs": self.differs, "copies_too_often": self.copies_too_often}
        notes = [*self._flattery(), _NO_GUARANTEE]
        return strict_json(verdicts | worded_fidelity(self.fidelity) | {"notes": notes})

    def summary(self) -> str:
        found, copying = self.fidelity, self.fidelity.copying
        lines = [
            f"Likeness: {_some(found.generated_rows, copying.generated_rows)} generated rows "
            f"against {_some(found.real_rows, copying.real_rows)} {found.against}",
            *_distance_lines(found),
            "A distance is the share of rows that would have to change for the two to agree.",
            "Chance alone gives some distance. So a column or a pair differs only if its distance "
            "is above the threshold, which allows for how many are compared.",
            _classifier(found),
            *self._flattery(),
            "",
            f"Copies: the share of {copying.generated_rows:,} generated rows that equal",
            *_copying_lines(copying),
            "Some rows are equal by coincidence. The holdout's rate shows how often, for real rows "
            "that were not learnt from, and the upper limit is the top of its 95% interval.",
            _copying_verdict(copying),
            *_copying_notes(copying),
            _NO_GUARANTEE,
        ]
        return "\n".join(lines)

    def _flattery(self) -> list[str]:
        """Why the rows may look more alike, or less, than the network deserves."""
        notes, copying = [], self.fidelity.copying
        if copying.basis == "leave-one-out" and (copying.learnt_share or 0) >= _NEARLY_ALL:
            notes.append(
                "The network learnt from these rows, which flatters the likeness. For a fair "
                "measure of it, check against rows that the network has not seen."
            )
        if self.moved_to:
            notes.append(
                f"The network was fitted to match {' and '.join(self.moved_to)}, so its rows are "
                "meant to differ from a biased table's."
            )
        return notes

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        return f"<GeneratedCheck against {self.fidelity.against}>"


def worded_fidelity(found: Fidelity) -> dict[str, Any]:
    """The figures as plain values, with the sentences on copies, for JSON and for a report."""
    values, copying = asdict(found), found.copying
    values["copying"] |= {
        "verdict": _copying_verdict(copying),
        "notes": _copying_notes(copying),
    }
    for plain, rate in zip(values["copying"]["rates"], copying.rates, strict=True):
        plain["label"] = _label(rate)
    return values


def _some(part: int, whole: int) -> str:
    return f"{part:,}" if part == whole else f"{part:,} of {whole:,}"


def _distance_lines(found: Fidelity) -> list[str]:
    def row(label: str, each: Distance, verdict: str) -> list[str]:
        threshold = "" if each.threshold is None else f"{each.threshold:.1%}"
        return [label, f"{each.distance:.1%}", f"{each.chance:.1%}", threshold, verdict]

    def furthest(distances: list[Distance]) -> list[list[str]]:
        listed = [each for each in distances if each.differs][:_MOST_LISTED]
        return [
            row(f"  {' by '.join(each.columns)}", each, "yes" if each.differs else "no")
            for each in listed or distances[:_FURTHEST]
        ]

    n_columns, n_differ = len(found.columns), sum(each.differs for each in found.columns)
    rows = [row("Columns, on average", found.one_way, f"{n_differ:,} of {n_columns:,}")]
    rows += furthest(found.columns)
    if found.two_way is not None:
        pairs = f"{found.pairs_that_differ:,} of {n_columns * (n_columns - 1) // 2:,}"
        rows += [row("Pairs, on average", found.two_way, pairs), *furthest(found.worst_pairs)]
    lines = aligned(["", "Distance", "Mean by chance", "Threshold", "Differs"], rows)
    if found.columns_left_out:
        lines.append(f"The last {found.columns_left_out:,} columns are searched for copies only.")
    return lines


def _classifier(found: Fidelity) -> str:
    auc = found.auc
    if auc is None:
        return "There are too few rows, or groups, to train a classifier to tell them apart."
    return (
        f"A classifier {'can' if auc.low > 0.5 else 'cannot'} tell them apart: its AUC is "
        f"{auc.value:.2f} ({auc.low:.2f} to {auc.high:.2f}), where guessing gives 0.5."
    )


def _rate(share: float) -> str:
    """With two digits at least, since one copy in a million rows is still a copy."""
    decimals = max(1, -1 - math.floor(math.log10(share))) if share else 1
    return f"{share:.{decimals}%}"


def _copying_lines(copying: Copying) -> list[str]:
    rows = [
        [
            _label(rate),
            f"{rate.rows:,}",
            _rate(rate.generated),
            _rate(rate.holdout),
            _rate(rate.holdout_high),
        ]
        for rate in copying.rates
    ]
    return aligned(["", "Rows found", "Generated", "Holdout", "Upper limit"], rows)


def _label(rate: CopyRate) -> str:
    return _COPIED[rate.of] + (", with numbers as bins" if rate.match == "binned" else "")


def _copying_verdict(copying: Copying) -> str:
    if any(rate.excess for rate in copying.rates):
        return "There are too many copies: more than coincidence can explain."
    return "There are no more copies than coincidence can explain."


def _copying_notes(copying: Copying) -> list[str]:
    """What the holdout's rate rests on, and which copies were not looked for."""
    learnt = copying.learnt_share
    if copying.basis == "holdout":
        notes = [
            f"The holdout is these {copying.real_rows:,} real rows, which the network does not "
            "seem to have learnt from. The comparison is fair if they come from the same "
            "population as the rows that it did learn from. To count copies of rare rows, check "
            "against the table that the network learnt from."
        ]
    else:
        notes = [
            f"The holdout is each of the {copying.real_rows:,} real rows in turn, held out and "
            "compared with the others. The comparison is fair if the rows are of different people, "
            "or --group says whose they are. A real row counts as rare if no other equals it, as "
            f"is so for {copying.unique_share:.1%} of them."
        ]
        if learnt is None:
            notes.append("kgml cannot tell whether the network learnt from these rows.")
        elif learnt < _NEARLY_ALL:
            notes.append(
                f"The network also learnt from other rows, which are {1 - learnt:.1%} of all that "
                "it saw. Copies of those were not looked for."
            )
    if copying.searched_share < 1:
        notes.append(
            f"Copies were sought for a random {_rate(copying.searched_share)} of the distinct "
            "rows, and the rates are for those."
        )
    return notes
