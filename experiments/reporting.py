"""What the experiments share: a quick mode, and Markdown tables."""

import argparse
import time
import warnings


def is_quick(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="a few replications, to see that it runs")
    return parser.parse_args().quick


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def shown(measures, name, digits=3):
    """A measure, with its Monte Carlo error."""
    return f"{measures[name]:.{digits}f} ({measures[name + '_mcse']:.{digits}f})"


def timed_study(truth, n_persons, replications, **arguments):
    """The study, and its seconds once the first replication's code is compiled. The tables count troubled fits."""
    import jaxirt

    warnings.simplefilter("ignore", jaxirt.Notice)
    short = {"sampling": arguments["sampling"] | {"thin": 1}} if "sampling" in arguments else {}
    jaxirt.replicate(truth, n_persons, 1, seed=1, **arguments | short)
    began = time.perf_counter()
    study = jaxirt.replicate(truth, n_persons, replications, seed=1, **arguments)
    return study, time.perf_counter() - began


def troubled(study):
    return int(study.fits.eval("~converged | regularised | not_estimable").sum())
