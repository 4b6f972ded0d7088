"""A line through 100 points: the closed form, gradient descent, and three learning rates.

Run it as `python examples/regression.py`. The steps are in src/schuss/demos/regression.py, and
docs/examples.md explains them.
"""

from schuss.demos import regression

demo = regression.run()
print(demo)
print("Pictures:", *demo.save("pictures"))
