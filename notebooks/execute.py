"""Run the notebooks, each in a fresh kernel. Their checks are assertions, so a wrong number fails the run."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from traitlets.config import Config

FOLDER = Path(__file__).parent


def execute(path):
    """The notebook with fresh outputs, less the progress bars that have ended."""
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as sockets:  # the kernel needs no network port, where it can do without
        manager = {"transport": "ipc", "ip": f"{sockets}/kernel"} if os.name == "posix" else {}
        config = Config(KernelManager=manager)
        client = NotebookClient(notebook, config=config, timeout=900, record_timing=False, coalesce_streams=True)
        client.execute(cwd=path.parent)
    for cell in notebook.cells:
        if "outputs" in cell:
            cell.outputs = [output for output in cell.outputs if output.get("data") != {"text/html": ""}]
    notebook.metadata.language_info = {"name": "python"}
    return notebook


def warnings_in(notebook):
    """What went to stderr. A warning there is something that the lesson did not mean, and holds a local path."""
    return [out.text for cell in notebook.cells for out in cell.get("outputs", ()) if out.get("name") == "stderr"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="the notebooks to run (default: all)")
    parser.add_argument("--write", action="store_true", help="save the new outputs in the files")
    arguments, failed = parser.parse_args(), False
    for path in arguments.paths or sorted(FOLDER.glob("*.ipynb")):
        start = time.monotonic()
        try:
            problems = warnings_in(notebook := execute(path))
        except CellExecutionError as error:
            problems = [str(error)]
        print(f"{path.name}: {'FAILED' if problems else 'ok'} in {time.monotonic() - start:.0f} s", *problems, sep="\n")
        if arguments.write and not problems:
            nbformat.write(notebook, path)
        failed |= bool(problems)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
