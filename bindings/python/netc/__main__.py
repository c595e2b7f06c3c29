"""The `netc` command."""

import signal
import sys

from . import _native


def main() -> None:
    # The command has handlers of its own.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _native.command_line(["netc", *sys.argv[1:]])


if __name__ == "__main__":
    main()
