import subprocess
import sys

# In a process of its own, since the tuning is for good.
_LEAVES_CYCLES = """
import threading, weakref
from fleetwire_runtime import tuning

class Cycle:
    def __init__(self):
        self.itself = self

tuning._COLLECT_SECONDS = 0.01
tuning.tune_process(batch_objects=500_000)
freed = threading.Event()
weakref.finalize(Cycle(), freed.set)
for _ in range(5000):
    Cycle()
print(freed.wait(30))
"""


def test_cycles_are_freed_though_they_are_far_too_few_for_the_threshold():
    ran = subprocess.run([sys.executable, "-c", _LEAVES_CYCLES], capture_output=True, check=True)
    assert ran.stdout == b"True\n"
