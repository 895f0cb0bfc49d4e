"""Two `torchrun` nodes of two CPU processes each, on loopback. Each node has a folder and a cache of its own."""

import json
import os
import socket
import subprocess
import sys
from collections import defaultdict, namedtuple
from dataclasses import dataclass
from pathlib import Path

Outcome = namedtuple("Outcome", "processes status out err")

# For `torch.nn.Dropout.p`. Each rank draws its own dropout, so with any, two numbers of ranks could never agree.
NO_DROPOUT = property(lambda self: 0.0, lambda self, rate: None)


@dataclass
class Launch:
    """Each node's exit status and output, and for each job its outcome in each rank that lived to record one."""

    statuses: list[int]
    logs: list[str]
    jobs: dict[str, list[Outcome]]


def launch(root, name, jobs, mishaps=None):
    """Run the jobs, `{name: arguments}`, in `root/node0` and `root/node1`. A `{node}` in an argument is that folder."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = f"-m torch.distributed.run --nnodes 2 --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    agents = []
    try:
        for node in (0, 1):
            folder, plan = root / f"node{node}", root / f"{name}{node}.json"
            own = {job: [str(word).replace("{node}", str(folder)) for word in words] for job, words in jobs.items()}
            plan.write_text(json.dumps({job: [words, (mishaps or {}).get(job)] for job, words in own.items()}))
            settings = {
                "ACCELERATE_USE_CPU": "true",
                "ATEN_CPU_CAPABILITY": "avx2",  # No bf16, whose rounding would hide a fault or pass for one.
                "GLOO_SOCKET_IFNAME": "lo",
                "HATEFUL_MEMES_CACHE": str(folder / "cache"),
            }
            ranks = Path(__file__).with_name("ranks.py")
            command = [sys.executable, *torchrun.split(), "--node-rank", str(node), ranks, plan]
            with plan.with_suffix(".log").open("w") as log:
                agents.append(subprocess.Popen(command, cwd=folder, env=os.environ | settings, stdout=log, stderr=log))
        statuses = [agent.wait(timeout=500) for agent in agents]
    finally:
        for agent in agents:
            agent.terminate()  # torchrun passes it on to its processes.
            agent.wait()
    outcomes = defaultdict(list)
    for file in sorted(root.glob(f"{name}?.rank?")):
        for job, outcome in json.loads(file.read_text()).items():
            outcomes[job].append(Outcome(*outcome))
    return Launch(statuses, [(root / f"{name}{node}.log").read_text() for node in (0, 1)], outcomes)
