"""Load `weak serve` with concurrent clients that send one text per request, on loopback.

The throughput part compares the server with `predict_strings`. The soak part counts errors and
tracks memory, with words that the server has never seen. This needs Linux and the `serve` extra.
"""

import argparse
import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import batched, cycle
from pathlib import Path
from typing import Any

from ..common.datasets import read_selected_sets
from ..common.options import add_cache_argument, use_cache_directory
from ..common.results import Row, average_rows
from ..common.runner import COMPONENT_NAME, create_pipeline

_HOST = "127.0.0.1"
_REQUEST_HEAD = (
    b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    b"Content-Length: %d\r\n\r\n"
)
_CONTENT_LENGTH = re.compile(rb"content-length: (\d+)")
_SOAK_STAGE_COUNT = 10


@dataclass(frozen=True)
class Server:
    """A running `weak serve` process."""

    process_id: int
    port: int

    def get_cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process_id}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def get_resident_megabytes(self) -> float:
        page_count = int(Path(f"/proc/{self.process_id}/statm").read_text().split()[1])
        return page_count * os.sysconf("SC_PAGE_SIZE") / 1e6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--part", choices=["throughput", "soak"], default="throughput")
    parser.add_argument("--model", default="Cascade", help="the architecture, such as WordPieces")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--corpus-size", type=int, default=4000)
    parser.add_argument("--test-size", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3, help="passes over the test texts")
    parser.add_argument("--requests", type=int, default=100_000, help="for the soak part")
    add_cache_argument(parser)


def run_benchmark(options: argparse.Namespace) -> Iterator[Row]:
    rows = []
    for dataset in read_selected_sets(options):
        nlp = create_pipeline(dataset, options.encoder, options.model)
        textcat: Any = nlp.get_pipe(COMPONENT_NAME)
        texts = dataset.test_texts[: options.test_size]
        with use_cache_directory(options.cache):
            textcat.fit(dataset.corpus_texts[: options.corpus_size], seed=options.seed)
        with tempfile.TemporaryDirectory() as directory:
            nlp.to_disk(directory)
            with start_server(directory) as server:
                if options.part == "soak":
                    row = measure_soak(server, texts, options)
                else:
                    row = measure_throughput(server, textcat, texts, options)
        rows.append({"name": dataset.name} | row)
        yield rows[-1]
    if len(rows) > 1:
        yield average_rows("mean", rows)


@contextmanager
def start_server(model_directory: str) -> Iterator[Server]:
    command = [sys.executable, "-m", "spacy", "weak", "serve", model_directory, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            (port,) = re.findall(r":(\d+)/predict", process.stdout.readline())
            yield Server(process.pid, int(port))
        finally:
            process.terminate()


def measure_throughput(
    server: Server, textcat: Any, texts: list[str], options: argparse.Namespace
) -> Row:
    """Alternate between the server and `predict_strings`, so that other load affects both."""
    textcat.predict_strings(texts[: options.clients])
    error_count = send_texts(server, texts[: options.clients], options.clients)
    direct_seconds = direct_cpu_seconds = server_seconds = 0.0
    start_cpu_seconds = server.get_cpu_seconds()
    for _ in range(options.rounds):
        start_time, start_cpu_time = time.perf_counter(), time.process_time()
        textcat.predict_strings(texts)
        direct_cpu_seconds += time.process_time() - start_cpu_time
        middle_time = time.perf_counter()
        error_count += send_texts(server, texts, options.clients)
        direct_seconds += middle_time - start_time
        server_seconds += time.perf_counter() - middle_time
    server_cpu_seconds = max(server.get_cpu_seconds() - start_cpu_seconds, 0.01)
    text_count = options.rounds * len(texts)
    return {
        "direct_texts_per_cpu_second": text_count / direct_cpu_seconds,
        "server_texts_per_cpu_second": text_count / server_cpu_seconds,
        "cpu_throughput_percent": 100 * direct_cpu_seconds / server_cpu_seconds,
        "direct_texts_per_second": text_count / direct_seconds,
        "server_texts_per_second": text_count / server_seconds,
        "wall_throughput_percent": 100 * direct_seconds / server_seconds,
        "error_count": error_count,
    }


def measure_soak(server: Server, texts: list[str], options: argparse.Namespace) -> Row:
    """Send `options.requests` distinct texts, and read the memory after each tenth of them."""
    distinct_texts = (
        f"{text} word{number}x"
        for number, text in zip(range(options.requests), cycle(texts), strict=False)
    )
    megabytes, error_count = [], 0
    for stage_texts in batched(distinct_texts, options.requests // _SOAK_STAGE_COUNT, strict=False):
        error_count += send_texts(server, stage_texts, options.clients)
        megabytes.append(server.get_resident_megabytes())
    return {
        "request_count": options.requests,
        "error_count": error_count,
        "first_tenth_megabytes": megabytes[0],
        "half_megabytes": megabytes[_SOAK_STAGE_COUNT // 2 - 1],
        "final_megabytes": megabytes[-1],
        "growth_megabytes": megabytes[-1] - megabytes[0],
    }


def send_texts(server: Server, texts: Iterable[str], client_count: int) -> int:
    """Send each text in its own request, and return the number of responses without status 200.

    The clients write to sockets directly, because an HTTP library would use more CPU time than
    the server, on the same cores.
    """
    bodies = (json.dumps({"texts": [text]}).encode() for text in texts)

    async def run_client() -> int:
        reader, writer = await asyncio.open_connection(_HOST, server.port)
        error_count = 0
        for body in bodies:
            writer.write(_REQUEST_HEAD % len(body) + body)
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(_CONTENT_LENGTH.findall(head)[0]))
            if not head.startswith(b"HTTP/1.1 200"):
                error_count += 1
        writer.close()
        return error_count

    async def run_clients() -> int:
        return sum(await asyncio.gather(*(run_client() for _ in range(client_count))))

    return asyncio.run(run_clients())
