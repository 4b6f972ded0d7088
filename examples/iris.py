"""Setosa against the other irises, by stratified mini-batches of 12.

Run it as `python examples/iris.py`. The steps are in src/schuss/demos/iris.py, and docs/examples.md
explains them.
"""

from schuss.demos import iris

demo = iris.run()
print(demo)
print("Pictures:", *demo.save("pictures"))
