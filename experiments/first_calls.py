"""Whole processes, from start to exit: a first fit beside theta-irt, and the command line beside Rscript with mirt.

    python experiments/first_calls.py --peers PYTHON --rscript RSCRIPT

The programs take turns, and each figure is a median. benchmark.py names the peers.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from features import drawn, written
from reporting import header, row

SIZES, TURNS = [(1030, 20), (5150, 50), (20_600, 60)], 5
LOAD = "import numpy; data = numpy.load('data.csv.npy'); "
IN_R = "suppressMessages(library(mirt)); fit <- mirt(read.csv('data.csv'), 1, verbose = FALSE, SE = %s); "
SCORES = "write.csv(fscores(fit, full.scores.SE = TRUE), 'scores.csv')"


def seconds(command, folder):
    began = time.perf_counter()
    subprocess.run(command, cwd=folder, env=os.environ | {"XDG_CACHE_HOME": folder}, capture_output=True, check=True)
    return time.perf_counter() - began


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--peers", default=sys.executable, metavar="PYTHON")
parser.add_argument("--rscript", default="Rscript")
options = parser.parse_args()
fit = [sys.executable, "-m", "jaxirt", "fit", "data.csv", "--out", "out"]
programs = {
    "Python, jaxirt, no cache": [sys.executable, "-c", LOAD + "import jaxirt; jaxirt.fit(data, se=False)"],
    "Python, jaxirt with SEs, no cache": [sys.executable, "-c", LOAD + "import jaxirt; jaxirt.fit(data)"],
    "Python, theta-irt": [options.peers, "-c", LOAD + "import theta; theta.fit(data, '2PL')"],
    "`jaxirt fit`, second run, with SEs and scores": fit,
    "Rscript, mirt": [options.rscript, "-e", IN_R % "FALSE" + "coef(fit)"],
    "Rscript, mirt with SEs and scores": [options.rscript, "-e", IN_R % "TRUE" + SCORES],
    "`jaxirt --help`": [*fit[:3], "--help"],
}
medians = []
for n_persons, n_items in SIZES:
    with tempfile.TemporaryDirectory() as folder:
        written(Path(folder, "data.csv"), drawn("2pl", round(n_persons / 1.03), n_items, 0, seed=0))
        seconds(fit, folder)
        written(Path(folder, "data.csv"), drawn("2pl", n_persons, n_items, 0, seed=1))
        kept, turns = set(Path(folder, "jaxirt").iterdir()), TURNS if n_persons < 10_000 else 1
        medians.append(np.median([[seconds(each, folder) for each in programs.values()] for _ in range(turns)], axis=0))
        assert set(Path(folder, "jaxirt").iterdir()) == kept, "The larger file compiled something."
header("Seconds", *(f"{n_persons:,} x {n_items}" for n_persons, n_items in SIZES))
for name, times in zip(programs, np.transpose(medians), strict=True):
    row(name, *(f"{each:.2f}" for each in times))
