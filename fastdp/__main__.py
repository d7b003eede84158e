"""Where `fastdp` and `python -m fastdp` start."""

import signal
import sys


def main() -> int:
    # While modules load there is nothing to tidy, so Ctrl-C can end the process with no traceback.
    usual = signal.getsignal(signal.SIGINT)
    if usual is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from fastdp import cli

    signal.signal(signal.SIGINT, usual)
    return cli.main()


if __name__ == "__main__":
    sys.exit(main())
