"""Our classical statistics and DIF tests against R mirt's. R's values on the first data set are pinned in the tests."""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from reporting import header, row

import jaxirt

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rscript", default="Rscript")
parser.add_argument("--data", nargs=3, metavar=("CSV", "MODEL", "GROUP"), help="scored and complete, in two groups")
arguments = parser.parse_args()
TYPES = {"2pl": "2PL", "grm": "graded", "gpcm": "gpcm", "nrm": "nominal"}

rng = np.random.default_rng(0)  # as in tests/checking/test_items.py
focal = np.arange(1500) % 2
latent = (rng.normal(size=1500) - 0.5 * focal)[:, None] + rng.normal(size=(1500, 8))
latent[:, [4, 6]] -= focal[:, None]
frame = pd.DataFrame(np.digitize(latent, [-1, 0, 1]).clip(0, [1, 1, 1, 3, 1, 2, 3, 2]), columns=list("abcdefgh"))
models = dict(zip(frame, ["2pl", "2pl", "2pl", "gpcm", "2pl", "gpcm", "gpcm", "gpcm"], strict=True))
frame["group"] = focal
if arguments.data:
    frame = pd.read_csv(arguments.data[0]).rename(columns={arguments.data[2]: "group"})
    models = dict.fromkeys(frame.columns.drop("group"), arguments.data[1])

data = jaxirt.read(frame, group="group")
classical, tests = jaxirt.item_statistics(data), jaxirt.dif(data, models, anchors=data.items[:4]).iloc[4:]
ours = {name: classical[name] for name in ("mean", "item_rest", "alpha_if_dropped")} | classical.attrs
ours |= {name: tests[name] for name in ("chi2", "df", "signed_effect", "unsigned_effect")}
header("Statistic", "Largest difference", "R mirt's first values")
with tempfile.TemporaryDirectory() as folder:
    frame.to_csv(path := Path(folder, "responses.csv"), index=False)
    types = ",".join(TYPES[name] for name in models.values())
    subprocess.run([arguments.rscript, Path(__file__).with_suffix(".R"), path, types, "1,2,3,4", folder], check=True)
    for name, values in ours.items():
        theirs = np.loadtxt(Path(folder, name), ndmin=1)
        row(name, f"{np.abs(values - theirs).max():.1e}", theirs[:8].round(6).tolist())
