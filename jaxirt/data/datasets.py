"""Published tables of response patterns, as counts in the order 00000, 00001, ... 11111."""

from itertools import product
from typing import NamedTuple

import numpy as np

from .responses import Responses


class Dataset(NamedTuple):
    credit: str
    n_items: int
    labels: str
    counts: str


DATASETS = {
    "lsat6": Dataset(
        "Law School Admission Test, section 6 (Bock and Lieberman 1970)",
        5,
        "01",
        "3 6 2 11 1 1 3 4 1 8 0 16 0 3 2 15 10 29 14 81 3 28 15 80 16 56 21 173 11 61 28 298",
    ),
    "lsat7": Dataset(
        "Law School Admission Test, section 7 (Bock and Lieberman 1970)",
        5,
        "01",
        "12 19 1 7 3 19 3 17 10 5 3 7 7 23 8 28 7 39 11 34 14 51 15 90 6 25 7 35 18 136 32 308",
    ),
    "bock1997": Dataset(
        "Table 3 of The Nominal Categories Model (Bock 1997)",
        3,
        "1234",
        "50 32 15 10 54 80 40 24 27 52 33 27 4 13 10 10 27 19 11 11 30 78 69 48 24 48 52 53 3 21 20 54 "
        "9 12 13 7 11 29 37 44 15 62 60 88 4 27 43 73 4 8 7 9 7 21 25 31 8 23 35 73 4 21 36 105",
    ),
}


def built_in(name: str) -> Responses:
    credit, n_items, labels, counts = DATASETS[name]
    patterns = np.array(list(product(range(len(labels)), repeat=n_items)), np.int8)
    codes = np.repeat(patterns, list(map(int, counts.split())), axis=0)
    return Responses(codes, tuple(labels), tuple(f"Item.{number + 1}" for number in range(n_items)), credit)
