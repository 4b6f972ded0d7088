"""Logistic regression by stochastic gradient descent: batch sizes, and cycling against sampling.

Run it as `python examples/logistic.py [data_orsay_2017.mat]`. Without the file it makes a stand-in. The steps
are in src/schuss/demos/logistic.py, and docs/examples.md explains them.
"""

import argparse

from schuss import SchussError
from schuss.demos import logistic

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("path", nargs="?", help="a MATLAB file with Xtrain, ytrain, Xtest and ytest")
try:
    demo = logistic.run(parser.parse_args().path)
except SchussError as error:
    parser.error(str(error))
print(demo)
print("Pictures:", *demo.save("pictures"))
