"""How each kind of weight is updated. The parts overfit at different speeds, so each has its own."""

import torch
from torch import Tensor, nn

from kgml.nn.net import Net

X = dict(
    wide=1.0,
    wide_prior=10.0,
    emb_sparse=30.0,
    wd=0.02,
    emb=2.0,
    ema=8.0,
    muon=1.0,
    muon_wd=0.05,
    mom=0.9,
    gate=1.0,
    ns=5,
    broad=0.3,
)


class SparseAdagrad:
    """Adagrad that touches only the rows of a table that the batch looked up.

    It squares each example's gradient on its own, where torch.optim.Adagrad first sorts and sums
    the repeats, which takes longer than the whole step. `prior` slows rows that were rarely seen.
    """

    def __init__(self, table: Tensor, *, rate: float, prior: float) -> None:
        self.table, self.rate = table, rate
        self.squares = torch.full((len(table),), prior, device=table.device)

    def step(self, scale: float) -> None:
        assert self.table.grad is not None
        rows, values = self.table.grad._indices()[0], self.table.grad._values()
        self.squares.index_add_(0, rows, values.square().sum(dim=1))
        steps = (
            values * self.squares.index_select(0, rows).rsqrt_().mul_(-self.rate * scale)[:, None]
        )
        if values.shape[1] == 1:
            self.table.view(-1).index_add_(0, rows, steps.view(-1))
        else:
            self.table.add_(
                torch.sparse_coo_tensor(rows[None], steps, self.table.shape, check_invariants=False)
            )


class Muon:
    def __init__(self, matrices, rate):
        self.matrices, self.rate = matrices, rate
        self.momenta = [torch.zeros_like(m) for m in matrices]

    def step(self, scale):
        for m, mom in zip(self.matrices, self.momenta):
            mom.lerp_(m.grad, 1 - X["mom"])
            x = m.grad.lerp(mom, X["mom"]).bfloat16()
            tall = x.shape[0] > x.shape[1]
            x = x.T if tall else x
            x = x / x.norm().clamp(min=1e-7)
            for _ in range(int(X["ns"])):
                a = x @ x.T
                x = torch.addmm(x, torch.addmm(a, a, a, beta=-4.775, alpha=2.0315), x, beta=3.4445)
            x = x.T if tall else x
            m.mul_(1 - self.rate * scale * X["muon_wd"]).add_(
                x, alpha=-self.rate * scale * 0.2 * max(m.shape) ** 0.5
            )


class Optimizer:
    """Expects the gradient of a loss summed over the batch."""

    def __init__(self, net: Net, *, learning_rate: float) -> None:
        self.sparse: dict[str, SparseAdagrad] = {}
        groups = []
        mats = []
        for path, module in net.named_modules():
            for name, weights in module.named_parameters(recurse=False):
                if not weights.requires_grad:
                    continue
                if isinstance(module, nn.EmbeddingBag):
                    self.sparse[path] = SparseAdagrad(
                        weights, rate=learning_rate * X["wide"], prior=X["wide_prior"]
                    )
                elif isinstance(module, nn.Embedding) and module.sparse:
                    self.sparse[path] = SparseAdagrad(
                        weights, rate=learning_rate * X["emb_sparse"], prior=0.1
                    )
                elif (
                    X["muon"]
                    and ".hidden." in path
                    and weights.ndim == 2
                    and path.startswith("parts")
                ):
                    mats.append(weights)
                else:
                    r = (
                        X["emb"]
                        if path.startswith("embeddings")
                        else X["gate"]
                        if path.startswith("attention")
                        else X["broad"]
                        if name == "shift"
                        else 1
                    )
                    groups.append(
                        (r, X["wd"] if weights.ndim > 1 and name != "log_scale" else 0, weights)
                    )
        keys = {(r, d) for r, d, _ in groups}
        self.adam = torch.optim.AdamW(
            [
                {
                    "params": [w for a, b, w in groups if (a, b) == k],
                    "lr": learning_rate * k[0],
                    "base": learning_rate * k[0],
                    "weight_decay": k[1],
                }
                for k in sorted(keys)
            ],
            betas=(0.9, 0.98),
            fused=True,
        )
        self.muon = Muon(mats, learning_rate * X["muon"])
        self.dense = mats + [w for *_, w in groups]
        self.net = net

    @torch.no_grad()
    def step(self, scale: float) -> None:
        for group in self.adam.param_groups:
            group["lr"] = group["base"] * scale
        self.adam.step()
        self.muon.step(scale)
        for table in self.sparse.values():
            table.step(scale)
            table.table.grad = None
        for w in self.dense:
            w.grad = None
