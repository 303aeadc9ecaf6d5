"""Print symgd beside its peers: `python benchmarks [TOPIC ...]`, after `pip install ".[peers]"`."""

import multiprocessing
import sys
from pathlib import Path

import case

TOPICS = [
    path.stem
    for path in sorted(Path(__file__).parent.glob("[!_]*.py"))
    if "\ndef cases(" in path.read_text(encoding="utf-8")
]

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(TOPICS):
        sys.exit(f"unknown topic {', '.join(unknown)}; there are {', '.join(TOPICS)}")
    print("| Work | Peer | symgd | Peer's time | Ratio |\n|---|---|--:|--:|--:|", flush=True)
    for topic in sys.argv[1:] or TOPICS:
        # A process each, so that no topic warms a cache for the next.
        process = multiprocessing.get_context("spawn").Process(target=case.print_rows, args=[topic])
        process.start()
        process.join()
        if process.exitcode:
            sys.exit(process.exitcode)
