"""Every case by suite. A case is a function from the options to a `Race`."""

from benchmarks import descent, fits, gpu, large, models, passes, prediction, processes, real, shapes

SUITES = {
    "core": fits.CORE,
    "descent": descent.CASES,
    "models": models.CASES,
    "shapes": shapes.CASES,
    "real": real.CASES,
    "predict": prediction.CASES,
    "pass": passes.CASES,
    "startup": processes.STARTUP,
    "files": processes.FILES,
    "large": large.CASES,
    "gpu": gpu.CASES,
}
