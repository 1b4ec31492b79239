"""The `tubule` program, also as `python -m tubule`."""

import atexit
import gc
import sys


class _NoDicomForNibabel:
    """nibabel imports pydicom if it can, and with it an HTTP client, for extensions that we only copy."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        is_loading = "nibabel" in sys.modules and not hasattr(sys.modules["nibabel"], "load")
        if name == "pydicom" and is_loading:
            raise ModuleNotFoundError(name)


def run() -> None:
    """Run a command as a whole process, sparing it what would take a third of a short one."""
    sys.meta_path.insert(0, _NoDicomForNibabel)
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from tubule.cli import main

    main(prog_name="tubule")


if __name__ == "__main__":
    run()
