"""Ridge regression, with the exact prediction for each row from a fit that leaves out the row's whole group."""

import torch
from torch import Tensor


def spectrum(gram: Tensor) -> tuple[Tensor, Tensor]:
    """A Gram matrix's eigenvalues, largest first, and its eigenvectors as columns."""
    values, vectors = torch.linalg.eigh(gram.double())  # In fp32 it may not converge where the rank is low.
    return values.float().flip(0).clamp(min=0), vectors.float().flip(1)


class Ridge:
    """One decomposition of `[rows, terms]` serves every target, penalty and left-out group.

    `weights` and `groups` are `[rows]`. There is no intercept, so centre the targets.
    """

    def __init__(self, terms: Tensor, weights: Tensor, groups: Tensor) -> None:
        self.scale = weights.sqrt()[:, None]
        self.terms = terms * self.scale
        # The smaller of the two Gram matrices, which is several times faster than a singular value decomposition.
        wide = len(terms) <= terms.shape[1]
        self.values, vectors = spectrum(self.terms @ self.terms.T if wide else self.terms.T @ self.terms)
        self.rotated = vectors * self.values.sqrt() if wide else self.terms @ vectors  # Orthogonal columns.
        sizes = groups.bincount()[groups]
        order = groups.argsort(stable=True)
        self.groups_by_size = [order[sizes[order] == size].view(-1, size) for size in sizes.unique().tolist()]

    def coefficients(self, targets: Tensor, penalty: float) -> Tensor:
        """`[rows, labels]` targets to `[labels, terms]`."""
        return self._residuals(targets, penalty).T @ self.terms / penalty

    def left_out(self, targets: Tensor, penalty: float) -> Tensor:
        """`[rows, labels]` predictions, each made without the targets of its group."""
        residuals = self._residuals(targets, penalty)
        for rows in self.groups_by_size:  # [groups, size]
            own = self.rotated[rows]
            leverage = (own / (self.values + penalty)) @ own.mT
            residuals[rows] = torch.linalg.solve(torch.eye(rows.shape[1]) - leverage, residuals[rows])
        return targets - residuals / self.scale

    def _residuals(self, targets: Tensor, penalty: float) -> Tensor:
        scaled = targets * self.scale
        return scaled - self.rotated @ (self.rotated.T @ scaled / (self.values[:, None] + penalty))
