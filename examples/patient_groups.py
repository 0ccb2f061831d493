"""Rows of one patient on both sides of a split make a useless model look good.

    python examples/patient_groups.py [parkinsons_updrs.data]

The path is the Parkinson's telemonitoring data (Tsanas and Little, UCI), separated by tabs.
Without it, the data is generated.
"""

import sys

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor

import cvkernel as cvk


def load(path=None):
    if path is not None:
        return pd.read_csv(path, sep="\t").drop(columns="motor_UPDRS")
    rng = np.random.default_rng(0)
    patients = pd.DataFrame(
        {
            "subject#": range(40),
            "age": rng.integers(40, 85, 40),
            "total_UPDRS": rng.normal(29, 10, 40),
        }
    )
    visits = patients.sample(2000, replace=True, random_state=0, ignore_index=True)
    return visits.assign(
        total_UPDRS=visits["total_UPDRS"] + rng.normal(size=2000),
        **{"Jitter:RAP": rng.random(2000)},
    )


def main(path=None):
    table = load(path)
    y = table.pop("total_UPDRS")
    X = table.drop(columns="subject#")
    by_row = cvk.evaluate(LGBMRegressor(), X, y, scoring="mae")
    by_patient = cvk.evaluate(LGBMRegressor(), X, y, scoring="mae", groups=table["subject#"])
    findings = cvk.audit(table, y, by_row.plan)
    print(by_row.summary(), by_patient.summary(), *findings, sep="\n\n")
    return by_row, by_patient, findings


if __name__ == "__main__":
    main(*sys.argv[1:])
