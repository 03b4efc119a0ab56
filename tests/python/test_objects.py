"""Objects as host threads use them."""

import copy
import gc
import threading

import numpy as np
import pytest

import usher
from usher import Errc, errors


@pytest.mark.parametrize("dtype", ["i4", "u4", "i8", "u8", "f4", "f8"])
def test_atomics_of_every_type(arbiter, dtype):
    for atomic in (
        usher.Atomic(arbiter, 5, dtype=dtype),
        usher.AtomicArray(arbiter, 3, 5, dtype=dtype)[2],
    ):
        assert [atomic.fetch_add(3), atomic.fetch_sub(1), atomic.fetch_min(6)] == [5, 8, 7]
        assert [atomic.fetch_max(9), atomic.exchange(2), atomic.wait(9)] == [6, 9, 2]
        assert [atomic.compare_exchange(3, 4), atomic.compare_exchange(2, 4)] == [2, 2]
        assert (atomic.wait_for(4, 0.001), atomic.load()) == (False, 4)


def test_values_are_never_wrapped_or_cut(arbiter):
    wide = usher.Atomic(arbiter, 2**64 - 1, dtype="u8")
    assert wide.load() == 2**64 - 1
    array = usher.AtomicArray(arbiter, 2, dtype="u8")
    array.copy_from([2**64 - 1, 1])
    assert list(array.to_numpy()) == [2**64 - 1, 1]
    queue = usher.WorkQueue(arbiter, dtype=[("id", "u1"), ("at", "f4")])
    for kind, act in [
        (ValueError, lambda: wide.store(-1)),
        (ValueError, lambda: wide.store(2**64)),
        (TypeError, lambda: wide.store(1.5)),
        (TypeError, lambda: wide.store("1")),
        (ValueError, lambda: wide.store(1, 99)),
        (ValueError, lambda: usher.Barrier(arbiter, 1).arrive_and_reduce(1, 7)),
        (ValueError, lambda: wide.store([1, 2])),
        (TypeError, lambda: usher.Atomic(arbiter, dtype="f4").fetch_or(1)),
        (TypeError, lambda: usher.Atomic(arbiter, dtype="i2")),
        (TypeError, lambda: usher.Atomic(None)),
        (TypeError, lambda: usher.Buffer(arbiter, 1, dtype=object)),
        (ValueError, lambda: usher.WorkRange(arbiter, -1)),
        (ValueError, lambda: usher.WorkRange(arbiter, 2**64 + 1)),
        (TypeError, lambda: usher.WorkRange(arbiter, 1e6)),
        (ValueError, lambda: usher.WorkQueue(arbiter, dtype=[("big", "u1", 257)])),
        (ValueError, lambda: usher.Mutex(arbiter, name="a\0b")),
        (IndexError, lambda: array[2]),
        (IndexError, lambda: array.copy_from([1, 2], 1)),
        (ValueError, lambda: array.copy_from([[1], [2]])),
        (ValueError, lambda: queue.push((256, 0.0))),
        (TypeError, lambda: queue.push((1,))),
        (TypeError, lambda: queue.push(np.zeros(2, "f8"))),
        (ValueError, lambda: usher.Arbiter(no_such_option=1)),
        (ValueError, lambda: usher.Arbiter(pinned_bytes=-1)),
        (ValueError, lambda: usher.Arbiter(stall_limit="long")),
        (TypeError, lambda: copy.copy(wide)),
    ]:
        with pytest.raises(kind):
            act()
    assert (wide.load(), queue.remaining().anywhere.size) == (2**64 - 1, 0)


def test_errors_have_the_codes_and_names_of_the_library(arbiter):
    lock = usher.Mutex(arbiter, name="accounts")
    with pytest.raises(errors.NotHeld, match="accounts") as raised:
        lock.unlock()
    assert (raised.value.code, raised.value.object) == (Errc.NOT_HELD, "accounts")
    with pytest.raises(errors.NameInUse):
        usher.Mutex(arbiter, name="accounts")
    with lock:
        assert not lock.try_lock()
        assert [one.holders for one in arbiter.snapshot() if one.name == "accounts"] == [["host"]]
    arbiter.abort("enough")
    with pytest.raises(errors.Aborted, match="enough"):
        lock.lock()
    faults = {code for code in Errc if code >= Errc.ABORTED}
    assert faults <= {kind.code for kind in usher.Error.__subclasses__()}


def test_a_buffer_is_read_without_a_copy_and_outlives_everything():
    with usher.Arbiter() as arbiter:
        buffer = usher.Buffer(arbiter, 1000, dtype="f4")
        views = np.asarray(buffer), np.from_dlpack(buffer)
        buffer[3] = 7
        with pytest.raises(ValueError, match="without a copy"):
            usher.Tally(arbiter, 1).__array__(copy=False)
        buffer.dispose()
        usher.Buffer(arbiter, 1000, dtype="f4")[:] = 1
    del arbiter, buffer
    gc.collect()
    assert [view.sum() for view in views] == [7, 7]


@pytest.mark.parametrize("end", ["dispose", "close"])
def test_an_object_that_has_ended_raises(arbiter, end):
    cpu = arbiter.attach_cpu()
    uses = {
        usher.Atomic(arbiter): lambda one: one.load(),
        usher.Tally(arbiter, 1): lambda one: one.to_numpy(),
        usher.Buffer(arbiter, 1, dtype="i4"): lambda one: one[0],
        usher.LocalBuffer(arbiter, 1, dtype="i4"): lambda one: one.fill(cpu, 1),
        usher.Mutex(arbiter): lambda one: one.lock(),
        usher.Barrier(arbiter, 1): lambda one: one.arrive_and_wait(),
        usher.WorkRange(arbiter, 1): list,
        usher.WorkQueue(arbiter, dtype="i4"): lambda one: one.push(1),
        usher.Mailbox(arbiter, 1, dtype="i4"): lambda one: one.ref(cpu),
    }
    array = usher.AtomicArray(arbiter, 1)
    element = array[0]
    uses[array] = lambda _: element.load()
    for one, use in uses.items():
        one.dispose() if end == "dispose" else arbiter.close()
        with pytest.raises(errors.StaleRef if end == "dispose" else errors.Aborted):
            use(one)


def test_what_a_kernel_was_lent_is_refused_after_it(arbiter):
    kept = []

    def kernel(team, queue):
        queue.drain(lambda task, worker: kept.extend([team.sync, queue.cancel, worker.cancel]))

    queue = usher.WorkQueue(arbiter, dtype="i4")
    queue.push(1)
    queue.close()
    arbiter.launch(kernel, queue, on=arbiter.attach_cpu())
    queue.dispose()
    arbiter.wait()
    assert len(kept) == 3
    for use in kept:
        with pytest.raises(errors.StaleRef):
            use()


def test_waits_let_other_threads_run_and_end_when_the_arbiter_closes(arbiter):
    flag, meeting = usher.Atomic(arbiter), usher.Barrier(arbiter, 2)
    seen, has_met = [], threading.Event()

    def other():
        seen.append(meeting.arrive_and_reduce(2))
        has_met.set()
        with pytest.raises(errors.Aborted):
            flag.wait(0)
        seen.append("released")

    thread = threading.Thread(target=other)
    thread.start()
    assert meeting.arrive_and_reduce(3) == 5
    assert has_met.wait(60)
    arbiter.launch(lambda team, value: value.wait(0), flag, on=arbiter.attach_cpu())
    with pytest.raises(errors.TimedOut):
        arbiter.wait(0.01)
    arbiter.close()
    thread.join()
    assert seen == [5, "released"]


def test_a_host_thread_drains_what_is_left_of_a_queue(arbiter):
    cpu = arbiter.attach_cpu()
    queue = usher.WorkQueue(arbiter, dtype="i2")
    queue.push([1, 2])
    queue.push_to(cpu.index, 3)
    queue.push_next(np.array([4, 5]))
    left = queue.remaining()
    assert [list(left.anywhere), list(left.directed[0]), list(left.next_round)] == [
        [1, 2],
        [3],
        [4, 5],
    ]
    queue.cancel()
    assert queue.wait() == Errc.CANCELLED
    queue.reset()
    queue.push(left.anywhere)
    queue.close()
    ran = []
    assert queue.drain(lambda task, worker: ran.append(task)) == Errc.FINISHED
    assert sorted(ran) == [1, 2]


def test_a_host_loop_that_ends_early_spoils_the_range(arbiter):
    numbers = usher.WorkRange(arbiter, 100)
    assert next(iter(numbers)) == 0
    with pytest.raises(errors.PeerFailed):
        list(numbers)
    numbers.reset()
    assert list(numbers) == list(range(100))
    assert numbers.next_round(usher.Barrier(arbiter, 1)) == 1
    assert numbers.progress() == 0


def test_a_progress_bar_reaches_the_end(arbiter, capsys):
    numbers = usher.WorkRange(arbiter, 500)
    arbiter.launch(lambda team, mine: sum(mine), numbers, on=arbiter.attach_cpu())
    arbiter.wait(progress=numbers)
    assert "500/500" in capsys.readouterr().err
