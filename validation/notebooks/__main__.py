"""Run the validation notebooks, and write each with its output as an .ipynb file.

Each notebook asserts what it claims, so a failed claim ends the run.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import jupytext
import nbclient
import nbformat
from traitlets.config import Config

HERE = Path(__file__).parent
NOTEBOOKS = {path.stem: path for path in sorted(HERE.glob("[a-z]*.py"))}


def run(source: Path, folder: Path) -> None:
    notebook = jupytext.read(source)
    try:
        with tempfile.TemporaryDirectory() as private:  # so that the kernel opens no port
            config = Config(KernelManager=Config(transport="ipc", ip=f"{private}/kernel"))
            nbclient.execute(notebook, cwd=str(HERE), kernel_name="python3", timeout=None, config=config)
    finally:
        nbformat.write(notebook, folder / f"{source.stem}.ipynb")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=NOTEBOOKS, default=list(NOTEBOOKS))
    parser.add_argument("--quick", action="store_true", help="use few simulations, as CI does")
    parser.add_argument("--out", type=Path, default=Path("build/notebooks"))
    args = parser.parse_args()
    os.environ["QUICK"] = "1" * args.quick
    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.only:
        began = time.perf_counter()
        run(NOTEBOOKS[name], args.out)
        print(f"{args.out / name}.ipynb, in {time.perf_counter() - began:.0f} s", flush=True)


if __name__ == "__main__":
    main()
