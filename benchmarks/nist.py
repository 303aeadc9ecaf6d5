"""Accuracy on NIST's nonlinear regression data sets, from both starts and from none.

    python benchmarks/nist.py FOLDER

FOLDER holds the .dat files of the NIST Statistical Reference Datasets for nonlinear regression.
"""

import argparse
import re
import sys
from pathlib import Path

import numpy as np

import symgd

DIGITS, ERROR_DIGITS = 8, 6
AT_ROUNDING_LEVEL = "Lanczos1"  # its residuals, and so its standard errors, are rounding


def read(path):
    """The model, the data, and for each parameter: two starts, its value and its error."""
    text = path.read_text()
    model = re.search(r"^ +((?:log\[y\]|y) +=.*?)\+ +e *$", text, re.M | re.S)[1]
    model = " ".join(model.translate(str.maketrans("[]", "()")).split())
    header, *rows = text.rpartition("Data:")[2].splitlines()
    data = dict(zip(header.split(), np.loadtxt(rows).T, strict=True))
    lines = re.findall(r"^ +(b\d+) = (.*)$", text, re.M)
    return model, data, np.loadtxt([numbers for _, numbers in lines]).T


def digits(found, certified):
    return -np.log10(max(np.abs(np.divide(found, certified) - 1).max(), 1e-16))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    if not (paths := sorted(parser.parse_args().folder.glob("*.dat"))):
        parser.error("there are no .dat files in that folder")
    passed = found = 0
    print(f"{'data set':10} start  digits  in errors  status")
    for path in paths:
        model, data, (*starts, values, errors) = read(path)
        for k, start in enumerate(starts, 1):
            fit = symgd.fit(model, data, start)
            right, errors_right = digits(fit.x, values), digits([*fit.stderr.values()], errors)
            errors_pass = errors_right >= ERROR_DIGITS or path.stem == AT_ROUNDING_LEVEL
            passed += fit.success and right >= DIGITS and errors_pass
            print(f"{path.stem:10} {k:5}  {right:6.1f}  {errors_right:9.1f}  {fit.status}")
        unaided, best = symgd.fit(model, data), symgd.fit(model, data, values)
        found += unaided.success and unaided.rss <= best.rss * (1 + 1e-6) + 1e-20
    print(f"{passed} of {2 * len(paths)} runs have {DIGITS} digits, and {ERROR_DIGITS} in errors")
    print(f"{found} of {len(paths)} reach the certified minimum with no start")
    return passed < 2 * len(paths)


if __name__ == "__main__":
    sys.exit(main())
