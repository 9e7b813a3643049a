"""What a command costs."""

import os
import subprocess
import sys
from typing import NamedTuple

IFCVT = [sys.executable, "-m", "ifcvt"]


class Cost(NamedTuple):
    seconds: float  # of the processor
    megabytes: float  # of the largest process


# A child starts with its parent's peak memory, so a small process of its own starts each command.
_TIMER = """
import resource, subprocess, sys
done = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
assert done.returncode in (0, 1, 125), done
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


def _timed(command):
    output = subprocess.check_output([sys.executable, "-c", _TIMER, *map(str, command)])
    return Cost(*map(float, output.split()))


def costs_of(jobs, rounds):
    """For each job, which is a list of commands, the least of some tries: other load only adds.

    The jobs take turns, so that a machine whose speed drifts slows all of them alike.
    """
    tries = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, commands in jobs.items():
            seconds, megabytes = zip(*map(_timed, commands), strict=True)
            tries[name].append(Cost(sum(seconds), max(megabytes)))
    return {name: min(costs) for name, costs in tries.items()}


def ratio(cost, baseline):
    ours, theirs = cost.seconds, baseline.seconds
    return f"{ours / theirs:.2f}x ({ours:.2f} s against {theirs:.2f} s)"


class Usage(NamedTuple):
    seconds: float  # of the processor, in it and in all that it waited for
    megabytes: float
    output: str
    status: int


def usage_of(command):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as child:
        output = child.stdout.read()
        _, status, used = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)  # it has been waited for
    return Usage(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, output, child.returncode)
