"""Starting a script in two processes on this machine."""

import socket

from forking import python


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
    environment = {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    return python("-m", *commands[engine], *script, cwd=cwd, environment=environment)
