"""Running a Python program in a process of its own, which starts with the large libraries imported already."""

import multiprocessing
import os
import runpy
import sys
import tempfile
from pathlib import Path

from joblib.externals.loky import get_reusable_executor

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["preloaded"])


class Program:
    """`python ARGUMENTS`, started in the background."""

    def __init__(self, *arguments, cwd, environment=None):
        self._folder = tempfile.TemporaryDirectory()
        self._files = [Path(self._folder.name, name) for name in ("output", "errors")]
        for file in self._files:
            file.touch()
        settings = [*map(str, arguments)], cwd, self._files, os.environ | (environment or {})
        self._process = _CONTEXT.Process(target=_run, args=settings)
        self._process.start()

    @property
    def output(self):
        return self._files[0].read_text("utf-8")

    @property
    def errors(self):
        return self._files[1].read_text("utf-8")

    def wait(self, timeout=None):
        """The exit status, or None if it still runs."""
        self._process.join(timeout)
        return self._process.exitcode

    def send_signal(self, number):
        os.kill(self._process.pid, number)

    def kill(self):
        self._process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()
        self.wait()
        self._folder.cleanup()


def python(*arguments, cwd, environment=None):
    """What `python ARGUMENTS` prints. It must succeed."""
    with Program(*arguments, cwd=cwd, environment=environment) as program:
        assert program.wait(600) == 0, program.errors[-6000:]
        return program.output


def _run(arguments, cwd, files, environment):
    os.chdir(cwd)
    os.environ.update(environment)
    for number, file in enumerate(files, 1):
        os.dup2(os.open(file, os.O_WRONLY | os.O_APPEND), number)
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
