"""Time the app's service against the pipeline, and its pages on a large store. Print a Markdown table.

    python scripts/benchmarks/app_speed.py MODEL MEMES

MEMES is a table of pictures with their texts. The app runs as its own process on loopback, and the rows of the large
store are made up. Run it on a quiet machine.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import httpx

from hateful_memes.app.review.model import ServedModel
from hateful_memes.app.store import listing, scores
from hateful_memes.app.store.database import open_store
from hateful_memes.data.inputs import read_inputs
from hateful_memes.inference.loading import pipeline
from hateful_memes.inference.predict import predict
from hateful_memes.models.images import image_bytes
from hateful_memes.models.meme import Meme

CLIENTS, CROWD = 16, 128
SINGLES = 24
TIMED = 192  # As many warm up, which is enough for an image tower to be compiled.
DECIDED_ONE_IN = 10


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def row(what: str, result: str) -> None:
    print(f"| {what} | {result} |", flush=True)


@contextmanager
def app(*arguments: object) -> Iterator[httpx.Client]:
    command = [sys.executable, "-m", "hateful_memes", "app", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip() if process.stdout else ""
            limits = httpx.Limits(max_connections=CROWD, max_keepalive_connections=CLIENTS)
            with httpx.Client(base_url=url, timeout=120, trust_env=False, limits=limits) as client:
                yield client
        finally:
            process.terminate()


def post(client: httpx.Client, meme: Meme) -> int:
    return client.post("/score", data={"text": meme.text}, files={"image": image_bytes(meme.image or b"")}).status_code


def post_all(client: httpx.Client, memes: list[Meme], clients: int) -> Counter[int]:
    with ThreadPoolExecutor(clients) as pool:
        return Counter(pool.map(partial(post, client), memes))


def memory_in_use(client: httpx.Client) -> str:
    resident = next(line for line in client.get("/metrics").text.splitlines() if line.startswith("process_resident"))
    return f"{float(resident.split()[1]) / 2**20:,.0f} MiB"


def time_service(client: httpx.Client, model: ServedModel, memes: list[Meme]) -> None:
    def directly(some: list[Meme]) -> None:
        list(predict(model.classify, some))

    def served(some: list[Meme]) -> None:
        if (statuses := post_all(client, some, CLIENTS)).keys() != {200}:
            sys.exit(f"Expected only status 200, but found {statuses}.")

    for warm_up in (directly, served):
        warm_up(many := list(islice(cycle(memes), TIMED)))
    own, theirs = (TIMED / seconds(partial(run, many)) for run in (directly, served))
    row("`predict`", f"{own:.1f} memes a second")
    row(f"`/score`, {CLIENTS} clients", f"{theirs:.1f} memes a second, {theirs / own:.0%} of that")
    extra = [seconds(partial(post, client, meme)) - seconds(partial(directly, [meme])) for meme in memes[:SINGLES]]
    row("`/score`, one client: the median time over the pipeline's", f"{1000 * statistics.median(extra):.1f} ms")
    before, statuses = memory_in_use(client), post_all(client, list(islice(cycle(memes), 2 * CROWD)), CROWD)
    row(f"`/score`, {CROWD} clients", f"statuses {dict(statuses)}; memory from {before} to {memory_in_use(client)}")


def fill_store(folder: Path, model: ServedModel, count: int) -> None:
    rng, decided = random.Random(0), json.dumps({model.tasks[0].name: []})
    with open_store(folder) as store, store.transaction():
        scores.use_model(store, model.identity)
        for id_ in range(1, count + 1):
            values, text = [rng.random() for _ in model.labels], f"the words of meme {id_} " * 4
            decision = id_ if id_ % DECIDED_ONE_IN == 0 else None
            store.run(
                """INSERT INTO memes (id, owner, source, name, priority, status, text, first_text, content, unread,
                    flagged, score, scores, decision) VALUES (?, '', ?, ?, 0, ?, ?, ?, ?, ?, ?, ?, ?, ?)""",
                *(id_, id_, f"{id_}.png", "decided" if decision else "open", text, text, id_, id_ % 51 == 0),
                *(values[0] > 0.9, values[0], json.dumps(values), decision),
            )
            store.run("INSERT INTO copy_keys VALUES (?, ?)", id_, rng.randbytes(512))
            if decision:
                store.run("INSERT INTO decisions (id, meme, labels) VALUES (?, ?, ?)", id_, id_, decided)
        listing.index_labels(store, len(model.labels))


def time_pages(client: httpx.Client, model: ServedModel, count: int) -> None:
    by_label = f"sort=label:{model.labels[-1]}" if len(model.labels) > 1 else ""
    pages = {
        "The queue": "/",
        "Its last page, sorted by a label": f"/?{by_label}&page={count}",
        "The unread memes": "/?view=unread",
        "The decided memes": "/?view=decided",
        "One meme": f"/memes/{count // 2 + 1}",
        "The next meme": f"/memes/{count // 2 + 1}/next?{by_label}",
        "The model": "/model",
    }
    for name, address in pages.items():
        times = [seconds(lambda: client.get(address, follow_redirects=True).raise_for_status()) for _ in range(9)]  # noqa: B023
        row(
            f"{name}, with {count:,} memes",
            f"{1000 * statistics.median(times):.0f} ms; at most {1000 * max(times):.0f}",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("memes")
    parser.add_argument("--count", type=int, default=128, help="memes to score for each rate (default: %(default)s)")
    parser.add_argument("--stored", type=int, default=100_000, help="memes in the store (default: %(default)s)")
    args = parser.parse_args()
    given = islice(cycle(meme for meme in read_inputs([args.memes]) if meme.image and meme.text), args.count)
    memes = [replace(meme, image=image_bytes(meme.image or b"")) for meme in given]
    model = ServedModel(pipeline(args.model))
    print("| Work | Result |\n|---|---|")
    with app(args.model) as client:
        time_service(client, model, memes)
    with tempfile.TemporaryDirectory() as folder:
        fill_store(Path(folder), model, args.stored)
        with app(args.model, "--store", folder) as client:
            time_pages(client, model, args.stored)


if __name__ == "__main__":
    main()
