"""`demo`: two quick fits, or a worked example."""

from pathlib import Path

from schuss.cli.terminal import progress, say, show
from schuss.demos import DEMOS, check_demo, run_demo


def run_demos(name: str | None, data: Path | None, folder: Path | None) -> None:
    check_demo(name, data, others=(None, "all"))
    if name is None:
        _quick_fits()
        if folder is None:
            say(f"For worked examples with pictures, run: schuss demo {'|'.join(DEMOS)}|all -o FOLDER")
            return
    for chosen in [name] if name in DEMOS else DEMOS:
        with progress(f"Running the {chosen} example"):
            demo = run_demo(chosen, data)
            saved = [] if folder is None else demo.save(folder)
        for line in [demo.title, *(f"  {line}" for line in demo.lines), ""]:
            show(line)
        for path in saved:
            say(f"Wrote {path}.")
    if folder is None:
        say("Add -o FOLDER to save the pictures.")


def _quick_fits() -> None:
    with progress("Fitting. The first run also compiles the kernels"):
        from schuss.demos.quick import quick_fits

        lines = list(quick_fits())
    for line in lines:
        show(line)
