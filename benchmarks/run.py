"""Run every benchmark, or the named ones, each in a process of its own, and print Markdown tables."""

import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent
NAMES = sorted({path.stem for path in FOLDER.glob("*.py")} - {"run", "harness", "patients", "peers"})


def main(names):
    if unknown := set(names) - set(NAMES):
        sys.exit(f"No benchmark is called {unknown.pop()}. Choose from {', '.join(NAMES)}.")
    failed = []
    for name in names or NAMES:
        print(f"\n## {name}", flush=True)
        if subprocess.call([sys.executable, FOLDER / f"{name}.py"]):
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main(sys.argv[1:])
