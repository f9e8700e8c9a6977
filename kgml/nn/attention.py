"""Ways to join the parts. Each maps their logits (B, P, C) to contributions that add up to the
model's logits (B, P, C), and to the attention on each part (B, P)."""

from typing import Literal, TypeAlias

import torch
from torch import Tensor, nn

AttentionForm: TypeAlias = Literal["gate", "eq8", "none"]
_GATE_UNITS = 16


class Gate(nn.Module):
    """A softmax over the parts for each row, read from their own outputs.

    Departure from the paper, whose Eq. 8 has the same weights for every row, and a ReLU that
    can shut for good and leave the majority class.
    """

    def __init__(self, *, n_parts: int, n_classes: int) -> None:
        super().__init__()
        self.log_scale = nn.Parameter(torch.zeros(n_parts, 1))
        self.hidden = nn.Linear(n_parts * n_classes, _GATE_UNITS)
        self.scores = nn.Linear(_GATE_UNITS, n_parts)
        nn.init.zeros_(self.scores.weight)
        nn.init.zeros_(self.scores.bias)

    def forward(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        scaled = (logits - logits.mean(dim=2, keepdim=True)) * self.log_scale.exp()
        attention = self.scores(self.hidden(scaled.detach().flatten(1)).tanh()).softmax(dim=1)
        return scaled * (logits.shape[1] * attention[..., None]), attention


class Equation8(nn.Module):
    """ReLU(h z + h0) over the parts' probabilities z. Attention is each part's share of |h|."""

    def __init__(self, *, n_parts: int, n_classes: int) -> None:
        super().__init__()
        # Starting as a vote keeps every ReLU open at first.
        self.h = nn.Parameter(torch.eye(n_classes).repeat(n_parts, 1, 1) * 2)
        self.h0 = nn.Parameter(torch.zeros(n_classes))

    def forward(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        terms = torch.einsum("bpc,pkc->bpk", logits.softmax(dim=2), self.h)
        terms = terms + self.h0 / logits.shape[1]
        size = self.h.abs().sum(dim=(1, 2))
        attention = (size / size.sum()).expand(len(logits), -1)
        return terms * (terms.sum(dim=1, keepdim=True) > 0), attention


class Sum(nn.Module):
    """No attention: the parts' logits are added."""

    def __init__(self, *, n_parts: int, n_classes: int) -> None:
        super().__init__()

    def forward(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        return logits, logits.new_full(logits.shape[:2], 1 / logits.shape[1])


ATTENTION: dict[AttentionForm, type[Gate | Equation8 | Sum]] = {
    "gate": Gate,
    "eq8": Equation8,
    "none": Sum,
}
