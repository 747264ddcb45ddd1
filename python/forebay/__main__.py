"""The `forebay` command, which the package carries."""

import os
import signal
import sys

from ._abi import PACKAGE_DIR


def main() -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):  # or `forebay run` would pass that on
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(PACKAGE_DIR / "bin" / "forebay", ["forebay", *sys.argv[1:]])


if __name__ == "__main__":
    main()
