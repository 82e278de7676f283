import platform
import subprocess
import sys

import pytest

WORK_SPACE = """
import resource
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from nis_jax.runtime import devices

def pages_faulted():
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    held = [bytearray({megabytes} * 2**20) for _ in range(3)]
    return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

with ThreadPoolExecutor(1) as thread:
    if {started_early}:
        thread.submit(np.ones, 1000).result()
    devices.configure_process()
    print(*(thread.submit(pages_faulted).result() for _ in range(3)))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="The settings are glibc's.")
@pytest.mark.parametrize(("megabytes", "started_early"), [(40, True), (40, False)])
def test_a_thread_keeps_its_work_space_between_steps(megabytes, started_early):
    program = WORK_SPACE.format(megabytes=megabytes, started_early=started_early)
    printed = subprocess.check_output([sys.executable, "-c", program])
    first, *later = map(int, printed.split())
    assert max(later) < first / 10
