"""Starting a script in two processes on this machine."""

import os
import socket
import subprocess
import sys


def launch(engine, *script, cwd):
    """The script's output. `engine` is "torchrun" or "accelerate"."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = str(listener.getsockname()[1])
    commands = {
        "torchrun": ["torch.distributed.run", "--nproc-per-node", "2", "--master-port", port],
        "accelerate": [
            "accelerate.commands.launch",
            "--multi_gpu",
            "--num_processes",
            "2",
            "--main_process_port",
            port,
        ],
    }
    result = subprocess.run(
        [sys.executable, "-m", *commands[engine], *map(str, script)],
        cwd=cwd,
        env=os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        encoding="utf-8",
        timeout=400,
    )
    assert result.returncode == 0, result.stderr[-6000:]
    return result.stdout
