"""Item parameters for these tests, and for the script that asks R mirt about them."""

import jaxirt

# Each item's model, slope, intercepts and guessing.
MIXED = {
    "a": ("2pl", 1.2, [0.5], None),
    "b": ("3pl", 1.8, [-0.7], 0.2),
    "c": ("grm", 1.4, [1.6, 0.1, -1.3], None),
    "d": ("gpcm", 0.8, [0.6, -0.4], None),
    "e": ("2pl", 0.7, [-1.0], None),
}
DRIFTED = {
    "a": ("2pl", 1.5, [0.9], None),
    "b": ("3pl", 2.0, [0.1], 0.17),
    "c": ("grm", 1.6, [2.2, 0.7, -0.8], None),
    "d": ("gpcm", 1.0, [0.9, 0.3], None),
    "e": ("2pl", 0.9, [0.4], None),
}
WIDE = {
    "item": list("abcdefghi"),
    "slope_F1": [1.5, 1.1, 1.9, 0.9, 0.7, 1.2, 0.6, 1.0, 0.8],
    "slope_F2": [-0.4, -0.2, -0.7, 1.1, 0.8, 1.6, 0.3, 0.2, 0.0],
    "slope_F3": [-0.3, 0.1, -0.2, -0.3, 0.2, -0.1, 1.2, 0.0, 0.9],
    "intercept": [0.0, 0.5, -0.5, 1.0, -1.0, 0.2, -0.2, 0.7, -0.7],
}


def bank(items, slope=1.0, intercept=0.0, extra=()):
    """Their calibration on the scale whose ability, times `slope` plus `intercept`, is the one that they are on."""
    rows = list(extra)
    for item, (model, a, intercepts, guessing) in items.items():
        rows.append({"parameter": "slope", "item": item, "estimate": a * slope})
        for k, d in enumerate(intercepts, 1):
            value, category = d + a * intercept * (k if model == "gpcm" else 1), str(k) if intercepts[1:] else None
            rows.append({"parameter": "intercept", "item": item, "category": category, "estimate": value})
        if guessing:
            rows.append({"parameter": "guessing", "item": item, "estimate": guessing})
    return jaxirt.from_parameters(rows, {item: own[0] for item, own in items.items()})
