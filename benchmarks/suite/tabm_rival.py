"""TabM (Gorishniy et al., 2025) from its own package, with piecewise-linear embeddings.

The model has the package's default sizes. It trains with AdamW, and nothing is tuned.
"""

import copy
import time
import warnings

import numpy as np
import pandas as pd
import torch
from rtdl_num_embeddings import PiecewiseLinearEmbeddings, compute_bins
from sklearn.preprocessing import QuantileTransformer
from tabm import TabM
from torch.nn.functional import cross_entropy, nll_loss

from kgml.classifiers.wbdf.world import World
from suite import rivals
from suite.cases import Case

PATIENCE = 16


def tabm(case: Case, device: str, seconds: float) -> np.ndarray:
    """Test probabilities from the best epoch that ended, or was cut short, within `seconds`."""
    deadline, half = time.perf_counter() + seconds, World(torch.device(device)).half
    torch.manual_seed(0)
    batch = 256 if len(case.biased) < 100_000 else 1024
    order = torch.randperm(len(case.biased))
    held_out, training = order.tensor_split([len(order) // 10])
    numbers, codes = _encoded(rivals.features(case, pd.concat([case.biased, case.test])), training)
    labels = torch.tensor(rivals.labels(case, case.biased))
    with warnings.catch_warnings(action="ignore"):  # of columns with few values
        bins = compute_bins(numbers[training]) if numbers.shape[1] else None
        embeddings = bins and PiecewiseLinearEmbeddings(bins, 16, activation=False, version="B")
    model = TabM.make(
        n_num_features=numbers.shape[1],
        cat_cardinalities=(codes.amax(dim=0) + 1).tolist(),
        d_out=len(rivals.classes(case)),
        num_embeddings=embeddings,
    ).to(device)
    numbers, codes, labels, training, held_out = (
        tensor.to(device) for tensor in (numbers, codes, labels, training, held_out)
    )
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3, weight_decay=3e-4)

    def logits(rows: torch.Tensor) -> torch.Tensor:
        """(rows, members, classes)."""
        with torch.autocast(device, torch.bfloat16, enabled=half):
            return model(*(x[rows] if x.shape[1] else None for x in (numbers, codes))).float()

    @torch.no_grad()
    def probabilities(rows: torch.Tensor) -> torch.Tensor:
        model.eval()
        return torch.cat([logits(part).softmax(dim=2).mean(dim=1) for part in rows.split(batch)])

    losses, best = [], model.state_dict()
    while not losses or len(losses) - np.argmin(losses) <= PATIENCE:
        model.train()
        for rows in training[torch.randperm(len(training))].split(batch):
            optimizer.zero_grad()
            cross_entropy(logits(rows).mT, labels[rows, None].expand(-1, model.k)).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            if late := time.perf_counter() > deadline:
                break
        losses.append(float(nll_loss(probabilities(held_out).log(), labels[held_out])))
        if losses[-1] == min(losses):
            best = copy.deepcopy(model.state_dict())
        if late:
            break
    print(f"TabM's best epoch was {np.argmin(losses) + 1} of {len(losses)}")
    model.load_state_dict(best)
    return probabilities(torch.arange(len(case.biased), len(numbers))).double().cpu().numpy()


def _encoded(rows: pd.DataFrame, training: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Numbers as normal scores, and the codes of text and of columns with one or two values."""
    seen = rows.iloc[training.numpy()].select_dtypes("number")
    seen = seen.loc[:, seen.nunique() > 2]
    others = [pd.factorize(rows[name])[0] + 1 for name in rows.columns.drop(seen.columns)]
    codes = np.array(others, dtype=np.int64).reshape(-1, len(rows)).T
    numbers = rows[seen.columns].fillna(seen.median()).to_numpy(float)
    if seen.shape[1]:
        jitter = np.random.default_rng(0).normal(0, 1e-5, seen.shape)  # spreads tied values
        scaler = QuantileTransformer(output_distribution="normal", random_state=0)
        numbers = scaler.fit(numbers[training.numpy()] + jitter).transform(numbers)
    return torch.tensor(numbers, dtype=torch.float32), torch.tensor(codes)
