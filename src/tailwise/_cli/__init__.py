"""The command line. Nothing heavy is imported until a command runs."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
import warnings

from tailwise._cli.app import app
from tailwise._utils import InputError, TailwiseWarning, is_rank_zero


def main() -> None:
    shown: set[str] = set()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in shown and is_rank_zero():
            shown.add(str(message))
            print(f"warning: {message}", file=sys.stderr)

    # Looking for cycles among modules' objects, as they are imported and again at exit, is a fifth of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it may lack the letters of a column's name
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that a half-written file is removed
    logger = logging.getLogger("tailwise")
    logger.setLevel(logging.INFO)
    logger.handlers = [logging.StreamHandler()]
    logger.propagate = False
    with warnings.catch_warnings():
        warnings.simplefilter("always", TailwiseWarning)
        warnings.showwarning = show
        try:
            app(prog_name="tailwise")
        except InputError as error:
            _stop(str(error), 2)
        except MemoryError:
            _stop("there is not enough memory for this table.", 1)
        except OSError as error:
            _stop(f"{os.strerror(error.errno) if error.errno else error}. Any earlier output is as it was.", 1)
        except Exception as error:
            if type(error).__name__ == "OutOfMemoryError":  # PyTorch's, which may not have been imported
                _stop("the GPU ran out of memory. Pass a smaller --encoder or --finetune, or --device cpu.", 1)
            if os.environ.get("TAILWISE_TRACEBACK"):
                raise
            cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0][:300]}"
            _stop(f"tailwise failed unexpectedly ({cause}). To report it, run again with TAILWISE_TRACEBACK=1.", 1)


def _stop(message: str, status: int) -> None:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(status)
