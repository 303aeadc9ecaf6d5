"""Print symgd beside its peers: `python benchmarks [TOPIC ...]`, after `pip install ".[peers]"`."""

import importlib
import sys
from pathlib import Path

TOPICS = [
    path.stem
    for path in sorted(Path(__file__).parent.glob("[!_]*.py"))
    if "\ndef cases(" in path.read_text(encoding="utf-8")
]


def show(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def main(topics: list[str]) -> None:
    if unknown := set(topics) - set(TOPICS):
        sys.exit(f"unknown topic {', '.join(unknown)}; there are {', '.join(TOPICS)}")
    print("| Work | Peer | symgd | Peer's time | Ratio |\n|---|---|--:|--:|--:|")
    for topic in topics or TOPICS:
        for case in importlib.import_module(topic).cases():
            ours, theirs = case.measure()
            cells = [case.work, case.peer, show(ours), show(theirs), f"{theirs / ours:.1f}x"]
            print(f"| {' | '.join(cells)} |", flush=True)


main(sys.argv[1:])
