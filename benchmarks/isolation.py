"""Child processes and clocks, so that a crash or a hang costs one result and not the run."""

import ctypes
import multiprocessing
import signal
import statistics
import time
import traceback
from contextlib import nullcontext, suppress
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
HANG_SECONDS = 400
BURST_SECONDS = 0.04
QUICK_SECONDS = 0.2  # Below this, page faults and lazy imports weigh on a first call.


class Failure(Exception):
    """A child process raised, crashed or was cut off."""


class Skip(Exception):
    """A case cannot run on this machine."""


class Timing(NamedTuple):
    seconds: float
    undisturbed: float  # What an idle machine would roughly take, from the CPU clocks.
    result: object


def isolated(function, *arguments):
    """Return `function(*arguments)` from a forked child, which shares the parent's data and imports."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def answer():
        try:
            sender.send(function(*arguments))
        except (Skip, Failure) as error:
            sender.send(error)
        except Exception as error:
            failure = Failure(f"{type(error).__name__}: {error}")
            failure.add_note(traceback.format_exc())
            sender.send(failure)

    child = multiprocessing.get_context("fork").Process(target=answer)
    child.start()
    sender.close()
    try:
        result = receiver.recv()
    except EOFError:
        child.join()
        timed_out = -child.exitcode in (signal.SIGPROF, signal.SIGALRM)
        result = Failure("cut off" if timed_out else f"crashed with status {child.exitcode}")
    finally:
        child.join(2)
        child.kill()
        receiver.close()
    if isinstance(result, Exception):
        raise result
    return result


def touch_memory(size):
    """A virtual machine may hand free pages back to its host, and then take 30 times as long to map them.

    Touching them just before a timing keeps that cost from falling on whoever allocates most.
    """
    np.ones(int(size), np.uint8)


def reserve_memory(size):
    """`touch_memory`, and ask glibc to keep what this process frees, so that the pages stay mapped."""
    with suppress(AttributeError):
        for option, value in ((M_TRIM_THRESHOLD, -1), (M_MMAP_MAX, 0)):
            ctypes.CDLL(None).mallopt(option, value)
    touch_memory(size)


def settle():
    """Wait for BLAS and OpenMP threads to stop spinning, or they would slow the next contender."""
    for _ in range(40):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def once(call, threads):
    process, thread, wall = time.process_time(), time.thread_time(), time.perf_counter()
    result = call()
    seconds = time.perf_counter() - wall
    busiest = max(time.thread_time() - thread, (time.process_time() - process) / (threads or 1))
    return Timing(seconds, min(seconds, busiest), result)


def burst(call, threads):
    walls, undisturbed, end = [], [], time.perf_counter() + BURST_SECONDS
    while not walls or time.perf_counter() < end:
        timing = once(call, threads)
        walls.append(timing.seconds)
        undisturbed.append(timing.undisturbed)
    return Timing(statistics.median(walls), statistics.median(undisturbed), timing.result)


def timed(call, threads=None, cpu_limit=0.0):
    """Time a call; a quick one is repeated for the median.

    Use it under `isolated`: a call that hangs or passes `cpu_limit` ends the process.
    """
    with threadpool_limits(threads) if threads else nullcontext():
        settle()
        signal.alarm(HANG_SECONDS)
        signal.setitimer(signal.ITIMER_PROF, cpu_limit and cpu_limit + QUICK_SECONDS)
        try:
            first = once(call, threads)
            signal.setitimer(signal.ITIMER_PROF, 0)
            return burst(call, threads) if first.seconds < QUICK_SECONDS else first
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
            signal.alarm(0)
