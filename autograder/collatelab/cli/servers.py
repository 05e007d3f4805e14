"""Run JupyterLab or formgrader until the user stops it."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from collatelab.cli.console import TYPED_AS, tell

Browser = Annotated[bool, typer.Option(help="Open a browser, or only print the link.")]
Port = Annotated[int | None, typer.Option(help="The server's port.")]

# They hide nbgrader's buttons, which know nothing of `check`, and open the map as a page.
_SELF_STUDY = Path(__file__).with_name("jupyter")


def open_lab(workspace: Path, page: str, browser: bool = True, port: int | None = None) -> int:
    settings = [str(_SELF_STUDY), *filter(None, [os.environ.get("JUPYTER_CONFIG_PATH")])]
    variables = {"PYTHONSTARTUP": str(_SELF_STUDY / "kernel_startup.py"), **os.environ}
    variables["JUPYTER_CONFIG_PATH"] = os.pathsep.join(settings)
    return _serve("JupyterLab", workspace, page and f"/lab/tree/{page}", browser, port, variables)


def open_formgrader(root: Path, page: str, browser: bool, port: int | None) -> int:
    return _serve("formgrader", root, f"/formgrader/{page}", browser, port, dict(os.environ))


def _serve(
    title: str, folder: Path, url: str, browser: bool, port: int | None, variables: dict[str, str]
) -> int:
    command = [sys.executable, "-P", "-m", "jupyterlab", f"--ServerApp.root_dir={folder.resolve()}"]
    command += [f"--LabApp.default_url={url}"] if url else []
    command += [] if browser else ["--no-browser"]
    command += [] if port is None else [f"--port={port}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # as in most containers
        command.append("--allow-root")
    variables.pop(TYPED_AS, None)  # its terminals are in another folder, and have `collatelab`
    tell(f"Starting {title}. Leave this window open; press Ctrl-C twice to stop.")
    with subprocess.Popen(command, cwd=folder, env=variables) as server:
        # Ctrl-C reaches the server by itself, and the server asks before it stops.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: server.terminate())
        return server.wait()
