"""Time one study from before the import to its summary, in a process of its own, and print a line of JSON."""

import json
import sys
import tempfile
import time
import warnings

from jobs import Job, truth_of
from worker import peak_megabytes

began = time.perf_counter()
import jaxirt  # noqa: E402

warnings.simplefilter("ignore", jaxirt.Notice)
job, replications = Job(*json.loads(sys.argv[1])), int(sys.argv[2])
with tempfile.TemporaryDirectory() as folder:
    jaxirt.replicate(truth_of(job), job.n_persons, 1, seed=1, out=folder)
    first = time.perf_counter() - began
    study = jaxirt.replicate(truth_of(job), job.n_persons, replications, out=folder)
    assert (study.summary["n"] == replications).all() and not study.summary["unconverged"].any()
    measured = {"seconds": time.perf_counter() - began, "first": first, "megabytes": peak_megabytes()}
print(json.dumps(measured | {"rows": len(study.estimates), "with_table": peak_megabytes()}))
