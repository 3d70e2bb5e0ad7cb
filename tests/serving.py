"""`xilskorch annotate`, in a process of its own or in this one."""

import re
import time
from contextlib import contextmanager

import httpx
from fastapi.testclient import TestClient
from forking import Program

from xilskorch.annotate import AnnotationSession, application
from xilskorch.experiments.spec import Spec


class Server:
    def __init__(self, spec, *options):
        self.process = Program("-m", "xilskorch", "annotate", spec, "--no-browser", *options, cwd=spec.parent)
        while not (announced := re.search(r"^Open (\S+)\s", self.process.output, re.MULTILINE)):
            assert self.process.wait(0.02) is None, self.process.errors
        self.address = announced[1]
        url = httpx.URL(self.address)
        self.port, headers = url.port, {"x-token": url.params["token"]}
        self.api = httpx.Client(
            base_url=f"http://127.0.0.1:{url.port}/api/", headers=headers, trust_env=False, timeout=60
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.__exit__(*error)
        self.api.close()


def settled(api):
    """The state once no job is running."""
    deadline = time.monotonic() + 200
    while (state := api.get("state").json())["job"]:
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return state


@contextmanager
def opened(spec, *overrides, out="out"):
    session = AnnotationSession(Spec.read(spec, overrides), spec, spec.parent / out)
    session.begin()
    api = TestClient(application(session, "secret"), "http://127.0.0.1/api/", headers={"x-token": "secret"})
    try:
        settled(api)
        yield api, session
    finally:
        session.workspace.revisions.lock.release()
