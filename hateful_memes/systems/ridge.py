"""Ridge regression, with the exact prediction for each row from a fit that leaves out the row's whole group."""

import torch
from torch import Tensor


def spectrum(gram: Tensor) -> tuple[Tensor, Tensor]:
    """A Gram matrix's eigenvalues, largest first, and its eigenvectors as columns."""
    values, vectors = torch.linalg.eigh(gram.double())  # In fp32 it may not converge where the rank is low.
    return values.float().flip(0).clamp(min=0), vectors.float().flip(1)


class Ridge:
    """One decomposition serves every target, penalty and left-out group. There is no intercept, so centre the targets.

    For weighted terms X and targets Y, `gram` is XᵀX and `moments` is XᵀY, so the rows need not be kept.
    """

    def __init__(self, gram: Tensor, moments: Tensor) -> None:
        self.values, self.vectors = spectrum(gram)
        self.moments = self.vectors.T @ moments

    def coefficients(self, penalty: float) -> Tensor:
        """`[labels, terms]`."""
        return (self.vectors @ (self.moments / (self.values[:, None] + penalty))).T

    def left_out(self, terms: Tensor, targets: Tensor, groups: Tensor, penalties: tuple[float, ...]) -> Tensor:
        """`[penalties, rows, labels]` predictions for whole groups of weighted rows, each made without its group."""
        rotated, sizes, order = terms @ self.vectors, groups.bincount()[groups], groups.argsort(stable=True)
        predictions = targets.new_empty(len(penalties), *targets.shape)
        for size in sizes.unique().tolist():
            rows = order[sizes[order] == size].view(-1, size)
            own, own_targets = rotated[rows], targets[rows]  # [groups, size, terms or labels]
            moments = self.moments - own.mT @ own_targets if size > terms.shape[1] else None
            for index, penalty in enumerate(penalties):
                spread = self.values + penalty
                if moments is not None:  # Fitting again is then the smaller problem.
                    predictions[index, rows] = own @ torch.linalg.solve(spread.diag() - own.mT @ own, moments)
                else:
                    shrunk = own / spread
                    residuals = torch.linalg.solve(
                        torch.eye(size) - shrunk @ own.mT, own_targets - shrunk @ self.moments
                    )
                    predictions[index, rows] = own_targets - residuals
        return predictions
