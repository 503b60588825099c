"""Our fit statistics against R mirt's, each from its own fit. The first values are those that the tests pin."""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from reporting import header, row

import jaxirt

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rscript", default="Rscript")
parser.add_argument("--data", nargs=2, action="append", default=[], metavar=("CSV", "MODEL"), help="scored, complete")
arguments = parser.parse_args()
TYPES = {"2pl": "2PL", "grm": "graded", "gpcm": "gpcm"}

rng = np.random.default_rng(0)  # as in tests/checking/test_fit_statistics.py
scores = np.digitize(rng.normal(size=(1000, 1)) + rng.normal(size=(1000, 6)), [-1, 0, 1]).clip(0, [1, 1, 2, 3, 2, 3])
mixed = dict(zip("abcdef", ["2pl", "2pl", "grm", "grm", "gpcm", "gpcm"], strict=True))
cases = [("lsat7", "lsat7", "2pl"), ("mixed", jaxirt.read(scores, items=list(mixed)), mixed)]
cases += [(f"{Path(path).stem}, {model}", path, model) for path, model in arguments.data]

header("Data", "Statistic", "Largest difference", "R mirt's first values")
for title, source, model in cases:
    fit = jaxirt.fit(source, model, se=False)
    items, persons = jaxirt.item_fit(fit), jaxirt.person_fit(fit)
    ours = {"s_x2": items["s_x2"], "s_x2_df": items["df"], "q3": jaxirt.q3(fit)["q3"]}
    ours |= {name: persons[name] for name in ("lz_uncorrected", "infit", "outfit")}
    ours |= dict(jaxirt.model_fit(fit).rename({"df": "m2_df"}).drop(["p_value", "rmsea_lower"]))
    with tempfile.TemporaryDirectory() as folder:
        fit.responses.to_frame().to_csv(f"{folder}/responses.csv", index=False)
        script, types = Path(__file__).with_suffix(".R"), ",".join(TYPES[each] for each in fit.design.models)
        subprocess.run([arguments.rscript, script, f"{folder}/responses.csv", types, folder], check=True)
        for name, values in ours.items():
            theirs = np.loadtxt(f"{folder}/{name}", ndmin=1)
            row(title, name, f"{np.abs(values - theirs).max():.1e}", theirs[:6].round(5))
