"""Process-wide settings of the interpreter for a server."""

import gc
import sys


def tune_interpreter() -> None:
    """Configure garbage collection and thread switching. Call it when start-up is complete."""
    # Start-up objects live until exit, and scanning them repeatedly raises the p99 latency.
    gc.freeze()
    # A group of requests allocates thousands of objects, which reference counting frees.
    gc.set_threshold(20_000)
    # A request releases the GIL many times, and must not wait 5 ms for a batch each time.
    sys.setswitchinterval(0.0005)
