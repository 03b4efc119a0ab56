"""One body for each kernel, run by the interpreter, and compiled for CPUs and for GPUs."""

import numpy as np
import pytest

import usher
from usher import Errc, MemoryOrder, Reduction, errors

NODE = np.dtype([("depth", "i4"), ("weight", "f8"), ("path", "u1", (2,))], align=True)


def test_ranges_atomics_and_tallies(rig):
    size = 1001
    arbiter = rig.arbiter

    @rig.jit
    def kernel(team, numbers, inputs, scale, seen, total, lowest, bits, bins, swapped, highest):
        for i in numbers:
            seen[i] += inputs[i, 1] * scale
            total.fetch_add(i, MemoryOrder.RELAXED)
            lowest.fetch_min(-0.5 * i)
            bits.fetch_or(1 << i % 32)
            bins[i % bins.size].add(1)
            highest.accumulate(i % 2, i)
            old = swapped[1].load()
            while swapped[1].compare_exchange(old, old + 1) != old:
                old = swapped[1].load()

    seen = usher.Buffer(arbiter, size, dtype="f4")
    total, lowest = usher.Atomic(arbiter), usher.Atomic(arbiter, 1, dtype="f4")
    bits = usher.Atomic(arbiter, dtype="u4")
    bins, swapped = usher.AtomicArray(arbiter, 7, dtype="i4"), usher.AtomicArray(arbiter, 2)
    highest = usher.Tally(arbiter, 2, Reduction.MAX, dtype="f8")
    inputs = np.arange(2 * size).reshape(size, 2)
    objects = seen, total, lowest, bits, bins, swapped, highest
    rig.run_and_compile(kernel, usher.WorkRange(arbiter, size), inputs, 0.5, *objects)
    assert np.array_equal(seen, inputs[:, 1] / 2)
    assert (total.load(), lowest.load(), bits.load()) == (size * (size - 1) // 2, -500, 2**32 - 1)
    assert list(bins.to_numpy()) == [143] * 7
    assert list(swapped.to_numpy()) == [0, size]
    assert list(highest.to_numpy()) == [1000, 999]


def test_a_crowd_draws_each_ticket_of_an_array_once(rig):
    """On a GPU there are enough of these calls for strips."""
    size = 2**20 if rig.mode == "gpu" else 2**9

    @rig.jit
    def kernel(team, numbers, bins, drawn):
        for i in numbers:
            drawn[bins[i % bins.size].fetch_add(1) * bins.size + i % bins.size] += 1

    drawn = usher.Buffer(rig.arbiter, size, dtype="i4")
    bins = usher.AtomicArray(rig.arbiter, 256, dtype="i4")
    rig.arbiter.launch(kernel, usher.WorkRange(rig.arbiter, size), bins, drawn)
    rig.arbiter.wait()
    assert np.array_equal(drawn, np.ones(size))


def test_a_tally_too_large_for_the_cache(rig):
    """Its small adds go to bytes, which overflow here."""

    @rig.jit
    def kernel(team, numbers, counts):
        for i in numbers:
            counts.accumulate(counts.size - 1, 1)
            counts.accumulate(0, i)

    counts = usher.Tally(rig.arbiter, 2**22 + 3, dtype="i4")
    rig.run(kernel, usher.WorkRange(rig.arbiter, 2000), counts)
    totals = counts.to_numpy()
    assert (totals[0], totals[-1], np.count_nonzero(totals)) == (1999 * 1000, 2000, 2)


def test_locks_and_semaphores(rig):
    @rig.jit
    def kernel(team, turns, lock, locks, permits, counts):
        for i in turns:
            permits.acquire()
            lock.lock()
            counts[2] += 1
            lock.unlock()
            permits.release()
            one = locks[i % 2]
            if not one.try_lock() and not one.try_lock_for(10.0):
                one.lock()
            counts[i % 2] += 1
            one.unlock()

    arbiter = rig.arbiter
    counts = usher.Buffer(arbiter, 3, dtype="i8")
    guards = usher.Mutex(arbiter), usher.MutexArray(arbiter, 2), usher.CountingSemaphore(arbiter, 2)
    rig.run_and_compile(kernel, usher.WorkRange(arbiter, 400), *guards, counts)
    assert list(counts.to_numpy()) == [200, 200, 400]


def test_tasks_that_are_records_in_rounds(rig):
    @rig.jit
    def grow(node, worker, weights, target):
        weights.accumulate(node.path[0], node.weight)
        if node.depth > 0:
            worker.push((node.depth - 1, node.weight / 2, (node.path[0], 0)))
            worker.push_to(target, (node.depth - 1, node.weight / 2, (node.path[0], 0)))
        if node.path[1] > 0:
            worker.push_next((node.depth, node.weight, (node.path[0] + 1, node.path[1] - 1)))

    @rig.jit
    def kernel(team, queue, meeting, weights, target):
        while queue.drain(grow, weights, target) == Errc.FINISHED:
            if queue.next_round(meeting, team) == 0:
                break

    queue = usher.WorkQueue(rig.arbiter, dtype=NODE)
    queue.push([(7, 1.0, (0, 2)), (3, 2.0, (0, 1))])
    queue.close()
    weights = usher.Tally(rig.arbiter, 3, dtype="f8")
    rig.run_and_compile(kernel, queue, usher.Barrier(rig.arbiter, 3), weights, 1)
    assert list(weights.to_numpy()) == [16, 16, 8]
    assert sum(row.tasks for row in queue.stats().participants) == 3 * 255 + 2 * 15


def test_mailboxes_exchanges_and_barriers(rig):
    @rig.jit
    def produce(out, team, mail, counts):
        for i in range(team.rank, 600, team.size):
            out.send(i % mail.parties, i // mail.parties)

    @rig.jit
    def handle(message, team, mail, counts):
        counts.at(message % counts.size).fetch_add(mail.party + 1)

    @rig.jit
    def kernel(team, mail, counts, rows, meeting, results):
        sent = mail.deliver(team, produce, handle, team, mail, counts)
        last = rows.share(team, counts).at(2, 3)
        rows.reduce(team, counts)
        parties = meeting.arrive_and_reduce(1.0 if team.rank == 0 else 0.0, Reduction.SUM, team)
        if team.rank == 0:
            counts[0] = counts[1] + 1
            results[mail.party] = sent + 10_000 * last + parties / 10

    arbiter = rig.arbiter
    counts = usher.LocalBuffer(arbiter, 4, dtype="i4")
    results = usher.Buffer(arbiter, 3, dtype="f8")
    mail, rows = usher.Mailbox(arbiter, 3, dtype="u2"), usher.Exchange(arbiter, 3, 4, dtype="i4")
    rig.run_and_compile(kernel, mail, counts, rows, usher.Barrier(arbiter, 3), results)
    assert list(results.to_numpy()) == [1800 + 4_500_000 + 0.3] * 3
    for participant in rig.participants:
        assert list(counts.to_numpy(participant)) == [901, 900, 900, 900]


def test_a_budget_leaves_a_checkpoint(rig):
    @rig.jit
    def kernel(team, numbers, visits, outbox):
        for i in numbers.within(0.0):
            visits[i] += 1
            if i % 1000 == 0:
                outbox.push(i)

    numbers = usher.WorkRange(rig.arbiter, 1_000_000)
    visits = usher.Buffer(rig.arbiter, numbers.size, dtype="u1")
    queue = usher.WorkQueue(rig.arbiter, dtype="i8")
    numbers.resume_from(1000)
    with queue.open_producer() as outbox:
        rig.run(kernel, numbers, visits, outbox)
    done = numbers.progress()
    assert 1000 < done < numbers.size
    assert np.array_equal(np.flatnonzero(visits), np.arange(1000, done))
    assert sorted(queue.remaining().anywhere) == list(range(1000, done, 1000))


def test_a_record_is_a_value_of_the_kernels_own(rig):
    @rig.jit
    def run(node, worker, total):
        total.fetch_add(node.depth)
        node.depth -= 1
        if node.depth > 0:
            worker.push(node)

    @rig.jit
    def kernel(team, queue, extra, total):
        queue.drain(run, total)
        if team.rank == 0:
            total.fetch_add(extra.depth)

    nodes = np.array([(4, 0, (0, 0)), (100, 0, (0, 0))], NODE)
    queue, total = usher.WorkQueue(rig.arbiter, dtype=NODE), usher.Atomic(rig.arbiter)
    queue.push(nodes[0])
    rig.arbiter.launch(kernel, queue, nodes[1], total)
    nodes["depth"] = 0
    queue.close()
    rig.arbiter.wait()
    assert total.load() == 10 + 300


def test_misuse_fails_a_participant_and_the_others_go_on(rig):
    @rig.jit
    def kernel(team, bins, index):
        if team.rank == 0:
            bins[index].fetch_add(1)

    bins = usher.AtomicArray(rig.arbiter, 2, name="bins")
    victim = rig.participants[0]
    indices = {one: 2 if one is victim else 1 for one in rig.participants}
    rig.arbiter.launch(kernel, bins, indices, threads_per_block=64, blocks_per_multiprocessor=1)
    for healthy in rig.participants[1:]:
        healthy.wait()
    with pytest.raises(errors.OutOfRange) as raised:
        rig.arbiter.wait()
    assert (raised.value.object, raised.value.participant) == ("bins", victim.name)
    assert rig.arbiter.recover() == rig.participants[1:]
    rig.run(kernel, bins, 0)
    assert list(bins.to_numpy()) == [2, 2]


def test_leaving_a_range_early_is_a_fault(rig):
    @rig.jit
    def kernel(team, numbers):
        for _ in numbers:
            break

    with pytest.raises(errors.NotFinished):
        rig.run(kernel, usher.WorkRange(rig.arbiter, 10**9))


def test_an_exception_in_a_task_is_the_cause_of_a_kernel_fault(rig):
    @rig.jit
    def run(task, worker):
        if task == 3:
            raise ValueError("three")
        worker.push(task + 1)

    @rig.jit
    def kernel(team, queue):
        queue.drain(run)

    queue = usher.WorkQueue(rig.arbiter, dtype="i4")
    queue.push_to(0, 3)
    queue.close()
    with pytest.raises(errors.KernelFault) as raised:
        rig.run(kernel, queue)
    assert raised.value.participant == rig.participants[0].name
    if rig.mode != "gpu":
        assert "ValueError: three" in str(raised.value)
        assert isinstance(raised.value.__cause__, ValueError)


def test_wrong_arguments_are_refused_before_anything_runs(arbiter):
    import numba

    @numba.njit
    def kernel(team, count, amount, out):
        count.fetch_add(amount)
        out[0] = 1

    first, second = arbiter.attach_cpu(), arbiter.attach_cpu()
    count, out = usher.Atomic(arbiter), usher.Buffer(arbiter, 1, dtype="i4")
    with usher.Arbiter() as other:
        for kind, args in [
            (TypeError, (count, 1)),
            (TypeError, (count, 1, out, 4)),
            (TypeError, (count, {first: 1, second: 0.5}, out)),
            (TypeError, (usher.Mutex(arbiter), 1, out)),
            (TypeError, (count, 1, np.zeros(1))),
            (TypeError, (count, "1", out)),
            (ValueError, (count, 2**63, out)),
            (ValueError, (count, {first: 1}, out)),
            (ValueError, (count.ref(first), 1, out)),
            (ValueError, (usher.Atomic(other), 1, out)),
        ]:
            with pytest.raises(kind):
                arbiter.launch(kernel, *args)
    with pytest.raises(ValueError, match="1,024"):
        arbiter.launch(kernel, count, 1, out, threads_per_block=2000)
    arbiter.wait()
    assert count.load() == 0
