"""A trained net as a classifier."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch

from kgml.classifiers.bin.broad import Bin
from kgml.classifiers.bin.cells import BinCells
from kgml.classifiers.protocol import Record
from kgml.classifiers.wbdf.architectures import PARTS
from kgml.classifiers.wbdf.inputs import Inputs
from kgml.classifiers.wbdf.layers.batch import Sizes
from kgml.classifiers.wbdf.layers.broad import Broad, MeanOfBins, TrainedBroad
from kgml.classifiers.wbdf.layers.embeddings import Embeddings
from kgml.classifiers.wbdf.layers.net import Net, Output, WithEmbeddings
from kgml.classifiers.wbdf.plan import Design
from kgml.classifiers.wbdf.scoring import run_net
from kgml.classifiers.wbdf.world import choose_device
from kgml.data.arrays import Floats
from kgml.data.saving import Bundle
from kgml.data.schema import Schema
from kgml.data.target import Amount
from kgml.network.network import Network
from kgml.stats.softmax import log_normalised

# Each saved size, and the attribute that holds it.
_SAVED_SIZES = {
    "embedding": "embedding",
    "hidden": "hidden",
    "cin": "cin",
    "dropout": "dropout",
    "cross_layers": "cross_layers",
    "squeeze": "squeeze",
    "wide_weights": "wide_weights",
}


@dataclass(eq=False)
class Wbdf:
    """WBDF or one of its rivals. It is calibrated for rows like its validation rows."""

    kind: ClassVar[str] = "wbdf"

    inputs: Inputs
    design: Design
    net: Net
    record: Record
    sharpness: float = 1.0

    @classmethod
    def untrained(cls, inputs: Inputs, design: Design, seed: int) -> Self:
        def part(name: str) -> torch.nn.Module:
            if not design.shared_embeddings:  # so that it learns what it would alone
                torch.default_generator.manual_seed(seed)
            if name != "broad":
                built = PARTS[name](inputs.shape, design.sizes)
                if design.shared_embeddings or not built.reads_embeddings:
                    return built
                size = design.sizes.embedding
                return WithEmbeddings(built, Embeddings(shape=inputs.shape, size=size))
            broad = Broad()
            if inputs.cells is not None:
                arrays = inputs.cells.arrays(inputs.schema.target_column)
                tensors = {key: torch.tensor(array) for key, array in arrays.items()}
                broad = TrainedBroad(form=design.broad, **tensors)
            if not inputs.schema.is_amount:
                return broad
            target = Amount.of(inputs.schema.target_column)
            return MeanOfBins(broad, torch.tensor(target.to_logits(target.bin_means)).float())

        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            parts = {name: part(name) for name in design.parts}
            net = Net(parts, shape=inputs.shape, sizes=design.sizes, attention=design.attention)
        return cls(inputs, design, net, Record(inputs.typical))

    @property
    def schema(self) -> Schema:
        return self.inputs.schema

    @property
    def bin(self) -> Bin | None:
        if self.inputs.network is None or "broad" not in self.design.parts:
            return None
        broad, changes = self.net.parts["broad"], None
        broad = broad.broad if isinstance(broad, MeanOfBins) else broad
        # Eq. 6 trains exponents and leaves theta alone, and its powers are no probabilities.
        if isinstance(broad, TrainedBroad) and broad.form == "eq7":
            with torch.no_grad():
                changes = (broad.log_tables() - broad.counted).double().cpu().numpy()
        return Bin(self.inputs.network, self.schema, self.inputs.cells, changes)

    @property
    def shape(self) -> dict[str, Any]:
        design = asdict(self.design)
        sizes = design.pop("sizes")
        del design["shared_embeddings"]
        return design | {name: sizes[name] for name in ("embedding", "hidden", "cin", "dropout")}

    def to(self, device: str) -> None:
        self.net.to(choose_device(device))

    def _output(self, frame: pd.DataFrame) -> Output:
        return run_net(self.net, self.inputs.batch(frame))

    def contributions(self, frame: pd.DataFrame) -> dict[str, Floats]:
        terms = self._output(frame).contributions.double().numpy() * self.sharpness
        return {name: terms[:, place] for place, name in enumerate(self.design.parts)}

    def attention(self, frame: pd.DataFrame) -> dict[str, Floats]:
        return dict(zip(self.design.parts, self._output(frame).attention.numpy().T, strict=True))

    def log_probs(self, frame: pd.DataFrame) -> Floats:
        return log_normalised(np.sum(list(self.contributions(frame).values()), axis=0))

    def pack(self, folder: Path) -> Bundle:
        inputs, design = self.inputs, self.design
        fields = {
            "parts": design.parts,
            "broad": design.broad,
            "attention": design.attention,
            "sizes": {name: getattr(design.sizes, held) for name, held in _SAVED_SIZES.items()},
            "shared_embeddings": design.shared_embeddings,
            "sharpness": self.sharpness,
            "knots": inputs.knots,
            "least_bin_logit": inputs.least_bin_logit,
            "uncrossed": inputs.uncrossed,
        }
        arrays = {f"net/{name}": t.cpu().numpy() for name, t in self.net.state_dict().items()}
        if inputs.cells is not None:
            arrays |= {f"cells/{family.node}": family.seen for family in inputs.cells.families}
        if inputs.network is not None:
            inputs.network.save(folder / "bin")
        return Bundle(fields, arrays)

    @classmethod
    def unpack(cls, saved: Bundle, schema: Schema, record: Record, folder: Path) -> Self:
        fields = saved.fields
        sizes: dict[str, Any] = {}
        for name, held in _SAVED_SIZES.items():
            size = fields["sizes"][name]
            sizes[held] = tuple(size) if isinstance(size, list) else size
        design = Design(
            tuple(fields["parts"]),
            fields["broad"],
            fields["attention"],
            Sizes(**sizes),
            fields["shared_embeddings"],
        )
        knots = {name: tuple(points) for name, points in fields["knots"].items()}
        inputs = Inputs(
            schema,
            record.typical,
            knots,
            least_bin_logit=fields["least_bin_logit"],
            uncrossed=tuple(fields["uncrossed"]),
        )
        if "broad" in design.parts:
            network, seen = Network.load(folder / "bin"), saved.under("cells/")
            cells = BinCells.from_seen(network, seen) if seen else None
            inputs = replace(inputs, network=network, cells=cells)
        net = cls.untrained(inputs, design, seed=0).net
        net.load_state_dict({name: torch.tensor(a) for name, a in saved.under("net/").items()})
        return cls(inputs, design, net, record, fields["sharpness"])
