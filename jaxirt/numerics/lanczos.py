"""The extreme eigenvalues of a symmetric matrix that is known only by its products."""

from collections.abc import Callable, Iterator

import numpy as np


def ritz_pairs(times: Callable[[np.ndarray], np.ndarray], block: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Block Lanczos from `block` (n, k). Each round adds k vectors, and yields rising eigenvalues and their vectors."""
    basis = images = np.zeros((len(block), 0))
    while basis.shape[1] + block.shape[1] <= len(block):
        for _ in range(2):  # once is not enough in floating point
            block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
        basis, block = np.hstack([basis, block]), times(block)
        images = np.hstack([images, block])
        sizes, turn = np.linalg.eigh((basis.T @ images + images.T @ basis) / 2)
        yield sizes, basis @ turn
