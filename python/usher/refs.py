"""What a kernel gets for each object. Host threads make the same calls on the object itself.

Each method is written once, for the interpreter and for Numba on CPUs and GPUs. So its body keeps
to the steps in `_calls`. Times are in seconds.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from ._calls import (
    NEVER,
    Target,
    address_of,
    array_at,
    as_errc,
    call,
    element_of,
    from_bits,
    indices_of,
    item_address,
    nanoseconds,
    row_address,
    run_deliver,
    run_drain,
    to_bits,
    typed_as,
    view_at,
    with_budget,
)
from ._enums import Errc, MemoryOrder, Reduction
from ._values import Array

_SEQ_CST = int(MemoryOrder.SEQ_CST)
_SUM = int(Reduction.SUM)
_NO_LIMIT = 1 << 62


class _Sized(Target):
    @property
    def size(self) -> int:
        """The number of elements, indices or threads."""
        return self._size


class Team(_Sized):
    """All the threads of one launch on one participant. It is a kernel's first argument."""

    _kind = "team"

    @property
    def rank(self) -> int:
        """This thread's number, from 0."""
        return self._index

    def sync(self) -> None:
        """Waits for the team's own threads, and orders their memory."""
        call(self, "sync", 0, 0, 0, 0)


class _Updates(Target):
    def load(self, order: int = _SEQ_CST) -> Any:
        """The value."""
        return from_bits(self, call(self, "load", self._index, 0, order, 0))

    def store(self, value: Any, order: int = _SEQ_CST) -> None:
        """Replaces the value."""
        call(self, "store", self._index, to_bits(self, value), order, 0)

    def compare_exchange(self, expected: Any, desired: Any, order: int = _SEQ_CST) -> Any:
        """Stores `desired` if the value has the bits of `expected`. Returns the old value."""
        old, new = to_bits(self, expected), to_bits(self, desired)
        return from_bits(self, call(self, "compare_exchange", self._index, old, order, new))

    def exchange(self, value: Any, order: int = _SEQ_CST) -> Any:
        """Replaces the value, and returns the old value."""
        return from_bits(self, call(self, "exchange", self._index, to_bits(self, value), order, 0))

    def fetch_add(self, value: Any, order: int = _SEQ_CST) -> Any:
        """Adds, and returns the old value."""
        return from_bits(self, call(self, "fetch_add", self._index, to_bits(self, value), order, 0))

    def fetch_sub(self, value: Any, order: int = _SEQ_CST) -> Any:
        """Subtracts, and returns the old value."""
        return from_bits(self, call(self, "fetch_sub", self._index, to_bits(self, value), order, 0))

    def fetch_min(self, value: Any, order: int = _SEQ_CST) -> Any:
        """Keeps the smaller value, and returns the old value."""
        return from_bits(self, call(self, "fetch_min", self._index, to_bits(self, value), order, 0))

    def fetch_max(self, value: Any, order: int = _SEQ_CST) -> Any:
        """Keeps the larger value, and returns the old value."""
        return from_bits(self, call(self, "fetch_max", self._index, to_bits(self, value), order, 0))

    def fetch_and(self, value: Any, order: int = _SEQ_CST) -> Any:
        """Keeps the bits that `value` has too, and returns the old value."""
        return from_bits(self, call(self, "fetch_and", self._index, to_bits(self, value), order, 0))

    def fetch_or(self, value: Any, order: int = _SEQ_CST) -> Any:
        """Sets the bits of `value`, and returns the old value."""
        return from_bits(self, call(self, "fetch_or", self._index, to_bits(self, value), order, 0))

    def fetch_xor(self, value: Any, order: int = _SEQ_CST) -> Any:
        """Flips the bits of `value`, and returns the old value."""
        return from_bits(self, call(self, "fetch_xor", self._index, to_bits(self, value), order, 0))


class AtomicRef(_Updates):
    """An `Atomic`. Calls that are made at the same time share a trip."""

    _kind = "atomic"

    def load_cached(self) -> Any:
        """A recent value, at the cost of a local read."""
        return from_bits(self, call(self, "load_cached", self._index, 0, 0, 0))

    def wait(self, old: Any, order: int = _SEQ_CST) -> Any:
        """Waits for the bits to differ from `old`, and returns the new value."""
        return from_bits(self, call(self, "wait", self._index, to_bits(self, old), order, 0))

    def wait_for(self, old: Any, limit: float) -> bool:
        """Whether the bits differed from `old` within the limit."""
        return call(self, "wait_for", self._index, to_bits(self, old), nanoseconds(limit), 0) != 0


class AtomicElementRef(AtomicRef):
    """One element of an `AtomicArray`."""

    _kind = "atomic_element"

    def add(self, value: Any) -> None:
        """Adds with no result. It is visible after `flush`, a barrier or `wait`."""
        call(self, "add", self._index, to_bits(self, value), 0, 0)


class AtomicArrayRef(_Sized):
    """An `AtomicArray`."""

    _kind = "atomic_array"
    _element = AtomicElementRef

    def __getitem__(self, index: int) -> AtomicElementRef:
        element: AtomicElementRef = element_of(self, index)
        return element

    def flush(self) -> None:
        """Waits for this participant's earlier adds."""
        call(self, "flush", 0, 0, 0, 0)


class TallyRef(_Sized):
    """A participant's share of a `Tally`."""

    _kind = "tally"

    def accumulate(self, index: int, value: Any) -> None:
        """Folds a value into an element, with about one atomic in the participant's memory."""
        call(self, "accumulate", index, to_bits(self, value), 0, 0)


class LocalAtomicRef(_Updates):
    """One element of a `LocalBuffer`, atomic within its participant."""

    _kind = "local_element"


class LocalBufferRef(_Sized):
    """A participant's array of a `LocalBuffer`. Indexing is plain access."""

    _kind = "local_buffer"
    _element = LocalAtomicRef

    def __getitem__(self, index: int) -> Any:
        return array_at(self, call(self, "data", index, 0, 0, 0), (self._size,))[index]

    def __setitem__(self, index: int, value: Any) -> None:
        array_at(self, call(self, "data", index, 0, 0, 0), (self._size,))[index] = value

    def at(self, index: int) -> LocalAtomicRef:
        """One element, for atomic access."""
        element: LocalAtomicRef = element_of(self, index)
        return element


class MutexRef(Target):
    """A `Mutex`. Outside compiled code it works in a `with` statement, which always unlocks."""

    _kind = "mutex"

    def lock(self) -> None:
        """Waits for the lock. The thread that locked must unlock."""
        call(self, "lock", self._index, 0, 0, 0)

    def unlock(self) -> None:
        """Releases the lock."""
        call(self, "unlock", self._index, 0, 0, 0)

    def try_lock(self) -> bool:
        """Takes the lock if it is free."""
        return call(self, "try_lock", self._index, 0, 0, 0) != 0

    def try_lock_for(self, limit: float) -> bool:
        """Takes the lock if it comes free within the limit."""
        return call(self, "try_lock_for", self._index, 0, nanoseconds(limit), 0) != 0

    def __enter__(self) -> None:
        self.lock()

    def __exit__(self, *_: object) -> None:
        self.unlock()


class MutexElementRef(MutexRef):
    """One lock of a `MutexArray`."""

    _kind = "mutex_element"


class MutexArrayRef(_Sized):
    """A `MutexArray`."""

    _kind = "mutex_array"
    _element = MutexElementRef

    def __getitem__(self, index: int) -> MutexElementRef:
        element: MutexElementRef = element_of(self, index)
        return element


class CountingSemaphoreRef(Target):
    """A `CountingSemaphore`."""

    _kind = "counting_semaphore"

    def acquire(self) -> None:
        """Waits for a permit and takes it."""
        call(self, "acquire", 0, 0, 0, 0)

    def try_acquire(self) -> bool:
        """Takes a permit if one is free."""
        return call(self, "try_acquire", 0, 0, 0, 0) != 0

    def try_acquire_for(self, limit: float) -> bool:
        """Takes a permit if one comes free within the limit."""
        return call(self, "try_acquire_for", 0, 0, nanoseconds(limit), 0) != 0

    def release(self, count: int = 1) -> None:
        """Adds permits."""
        call(self, "release", 0, count, 0, 0)


class BarrierRef(Target):
    """A `Barrier`. A party is the calling thread, or a whole team whose threads all call."""

    _kind = "barrier"

    def arrive_and_wait(self, team: Team | None = None) -> None:
        """Waits for all parties."""
        call(self, "arrive_and_wait", 0, 0, 0, address_of(self, team, "team?"))

    def arrive_and_reduce(self, value: Any, how: int = _SUM, team: Team | None = None) -> Any:
        """Also returns the reduction of every calling thread's value, as int64 or float64."""
        typed = typed_as(self, value)
        bits, party = to_bits(typed, value), address_of(self, team, "team?")
        return from_bits(typed, call(typed, "arrive_and_reduce", 0, bits, how, party))


class _Party(Target):
    @property
    def party(self) -> int:
        """This party's number, from 0."""
        return self._index

    @property
    def parties(self) -> int:
        """The number of parties."""
        return self._extra


class ExchangeView(Target):
    """What every party shared in one round. It lasts until this party's next `share`."""

    _kind = "exchange"

    def at(self, party: int, index: int) -> Any:
        """One party's value."""
        call(self, "check", party, self._extra, 0, 0)
        call(self, "check", index, self._size, 0, 0)
        return array_at(self, self._index, (self._extra, self._size))[party, index]


class ExchangeRef(_Party):
    """One party of an `Exchange`. All threads of its team make each call."""

    _kind = "exchange"
    _element = ExchangeView

    def share(self, team: Team, values: Array | LocalBufferRef) -> ExchangeView:
        """Shares a row, and waits for all parties."""
        row, party = row_address(self, values), address_of(self, team, "team")
        view: ExchangeView = view_at(self, call(self, "share", 0, row, values.size, party))
        return view

    def reduce(self, team: Team, values: LocalBufferRef, how: int = _SUM) -> None:
        """Replaces each element with its reduction over all parties."""
        elements = address_of(self, values, "local_buffer")
        call(self, "reduce", 0, elements, how, address_of(self, team, "team"))


class Sender(Target):
    """The first argument of a mailbox's `produce`."""

    _kind = "sender"
    _carries_items = True

    def send(self, party: int, message: Any) -> None:
        """Has the message handled once, on that party."""
        call(self, "send", party, item_address(self, message), 0, 0)


class MailboxRef(_Party):
    """One party of a `Mailbox`."""

    _kind = "mailbox"
    _element = Sender
    _carries_items = True

    def deliver(
        self, team: Team, produce: Callable[..., None], handle: Callable[..., None], *args: Any
    ) -> int:
        """One phase, on all threads of all parties. Returns the number of messages that all sent.

        Each thread runs `produce(sender, *args)`, and any may run `handle(message, *args)`.
        """
        return run_deliver(self, address_of(self, team, "team"), produce, handle, args)


class _Rounds(Target):
    def cancel(self) -> None:
        """Ends the round. What has been taken or begun is still finished."""
        call(self, "cancel", 0, 0, 0, 0)

    def next_round(self, meeting: BarrierRef, team: Team | None = None) -> int:
        """Arrives at a barrier of all callers, and opens the next round if this one is over.

        A range returns 1 if it did. A queue returns how many tasks wait.
        """
        barrier = address_of(self, meeting, "barrier")
        return call(self, "next_round", 0, barrier, 0, address_of(self, team, "team?"))


class Indices(Target):
    """What `WorkRangeRef.within` returns, for a `for` loop."""

    _kind = "work_range"

    def __iter__(self) -> Iterator[int]:
        return indices_of(self, self._extra)


class WorkRangeRef(_Sized, _Rounds):
    """A `WorkRange`. A `for` loop over it gets this thread's indices, and must run to its end."""

    _kind = "work_range"
    _element = Indices

    def __iter__(self) -> Iterator[int]:
        return indices_of(self, NEVER)

    def within(self, budget: float) -> Indices:
        """The same indices, until the budget is spent."""
        indices: Indices = with_budget(self, nanoseconds(budget))
        return indices


class ProducerRef(Target):
    """A `Producer`: the right to push from outside a task."""

    _kind = "producer"
    _carries_items = True

    def push(self, task: Any) -> None:
        """Adds a task. A record is given as a tuple of its fields."""
        call(self, "push", 0, item_address(self, task), 0, 0)

    def push_to(self, participant: int, task: Any) -> None:
        """Adds a task that only the participant with this index runs."""
        call(self, "push_to", participant, item_address(self, task), 0, 0)


class Worker(ProducerRef):
    """The second argument of a task."""

    _kind = "worker"

    def push_local(self, task: Any) -> None:
        """Adds a task that only this participant runs."""
        call(self, "push_local", 0, item_address(self, task), 0, 0)

    def push_next(self, task: Any) -> None:
        """Adds a task to the next round."""
        call(self, "push_next", 0, item_address(self, task), 0, 0)

    def cancel(self) -> None:
        """Ends the round everywhere, and drops queued tasks."""
        call(self, "cancel", 0, 0, 0, 0)


class WorkQueueRef(_Rounds):
    """A `WorkQueue`."""

    _kind = "work_queue"
    _element = Worker
    _carries_items = True

    def drain(self, run: Callable[..., None], *args: Any) -> Errc:
        """Calls `run(task, worker, *args)` until the round ends. On a GPU, all threads call it."""
        return as_errc(run_drain(self, _NO_LIMIT, run, args))

    def drain_for(self, budget: float, run: Callable[..., None], *args: Any) -> Errc:
        """The same, or `TIMED_OUT` once the budget is spent and its tasks are handed back."""
        return as_errc(run_drain(self, nanoseconds(budget), run, args))
