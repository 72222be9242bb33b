"""Moves the clock of each Python process that has this folder in its PYTHONPATH.

libfaketime cannot do it: with that library, either `time.sleep` fails or timed waits stall.
"""

import os
import time

_real_time = time.time
time.time = lambda: _real_time() + float(os.environ["CLOCK_OFFSET"])
