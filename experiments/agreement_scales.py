"""Information, reliability, sum scores, linking, rotation and `compare`, beside R mirt at the same parameters.

    python experiments/agreement_scales.py [path to Rscript]

It prints the largest differences, and mirt's figures, which tests/scales pins; then the error rate of `compare`.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import jaxirt

sys.path.append(str(Path(__file__).parents[1] / "tests/scales"))
from banks import DRIFTED, MIXED, WIDE, bank

banks = {"base": bank(MIXED), "new": bank(DRIFTED), "wide": jaxirt.from_parameters(WIDE)}
data = {name: jaxirt.simulate(each, 500, seed=1) for name, each in banks.items()}
with tempfile.TemporaryDirectory() as folder:
    for name, each in banks.items():
        each.parameters.to_csv(f"{folder}/{name}.csv", index=False)
        data[name].to_frame().to_csv(f"{folder}/{name}_data.csv", index=False)
    subprocess.run([*(sys.argv[1:] or ["Rscript"]), Path(__file__).with_suffix(".R"), folder], check=True)
    theirs = json.loads(Path(folder, "figures.json").read_text())

base = banks["base"]
ours = {
    "information": jaxirt.information(base, [-2, 0, 1.5]),
    **jaxirt.reliability(base, data["base"]),
    "sum_scores": jaxirt.sum_scores(base)[["theta", "se"]],
}
for method in ("stocking-lord", "haebara"):
    linked = jaxirt.link(banks["new"], base, method)
    ours[method] = [linked.slope, linked.intercept]
for method in ("oblimin", "geomin", "varimax", "quartimax"):
    rotated = jaxirt.rotate(banks["wide"], method)
    ours[method] = np.vstack([rotated.loadings.iloc[:, :3], rotated.correlations])
compared = jaxirt.compare(*(jaxirt.fit("lsat7", model, se=False) for model in ("1pl", "2pl")))
ours["compare"] = compared.loc["2pl", ["aic", "bic", "chi2", "df", "p_value"]]

for name, figures in theirs.items():
    print(f"{name}: {np.abs(np.array(ours[name], float) - figures).max():.1e}\n  {np.round(figures, 6).tolist()}")

truth = jaxirt.from_parameters({"item": range(10), "slope": 1.2, "difficulty": np.linspace(-1.5, 1.5, 10)}, "1pl")
samples = (jaxirt.simulate(truth, 1000, seed=seed) for seed in range(1000))
tables = (jaxirt.compare(*(jaxirt.fit(each, model, se=False) for model in ("1pl", "2pl"))) for each in samples)
p_values = np.array([table.loc["2pl", "p_value"] for table in tables])
print(f"A true 1PL is rejected at 5% in {(p_values < 0.05).mean():.1%}; {np.isnan(p_values).sum()} have no p-value")
