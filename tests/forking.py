"""Running a Python program in a process of its own, which starts with the large libraries imported already."""

import multiprocessing
import os
import runpy
import sys
import tempfile
from pathlib import Path

from joblib.externals.loky import get_reusable_executor

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        *("torch._dynamo", "skorch", "sklearn.ensemble", "captum.attr", "matplotlib.figure", "pandas", "scipy.stats"),
        *("transformers.models.bert.modeling_bert", "transformers.models.auto.tokenization_auto"),
    ]
)


def python(*arguments, cwd):
    """What `python ARGUMENTS` prints. It must succeed."""
    with tempfile.TemporaryDirectory() as folder:
        process = _CONTEXT.Process(target=_run, args=([*map(str, arguments)], cwd, folder, dict(os.environ)))
        process.start()
        process.join()
        output, errors = (Path(folder, name).read_text("utf-8") for name in ("output", "errors"))
    assert process.exitcode == 0, errors
    return output


def _run(arguments, cwd, folder, environment):
    os.chdir(cwd)
    os.environ.update(environment)
    for number, name in ((1, "output"), (2, "errors")):
        os.dup2(os.open(Path(folder, name), os.O_WRONLY | os.O_CREAT), number)
    sys.argv = arguments[1:] if arguments[0] in ("-m", "-c") else arguments
    if arguments[0] == "-m":
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    elif arguments[0] == "-c":
        exec(arguments[1], vars(sys.modules["__main__"]))
    else:
        sys.path.insert(0, str(Path(arguments[0]).parent))
        runpy.run_path(arguments[0], run_name="__main__")
    # Or this process would wait until a search's workers time out.
    get_reusable_executor(reuse=True).shutdown(kill_workers=True)
