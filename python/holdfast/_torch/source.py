"""What the provider needs of a job's data."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Cursor(NamedTuple):
    """A place in a lane. Only the source knows what `window` and `taken` mean."""

    epoch: int = 0
    window: int = 0
    taken: int = 0
    dry: bool = False


class Request(NamedTuple):
    """Names the examples of one slice, as core/base/cursor.h's SliceRequest does."""

    lane: int
    lanes: int
    examples: int
    cursor: Cursor


@dataclass
class Omissions:
    """Records that gave no example."""

    missing: int = 0
    damaged: int = 0
    # Names the last damaged record.
    damage: str = ""


@dataclass
class Slice:
    examples: int
    # Makes the batch that `step` gets. It may run the user's code, and raise what that does.
    load: Callable[[], Any]
    next: Cursor = field(default_factory=Cursor)
    omitted: Omissions = field(default_factory=Omissions)


@dataclass
class Findings:
    """What a look at files has shown."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # As data/listing.h encodes it. The job keeps it, to name the files that change.
    listing: str = ""
    # An estimate, for a source whose length is not known.
    likely_length: int = 0


class Source(ABC):
    """Training or evaluation data.

    A source is made in the user's process and used in its forks, by one thread at a time. Data
    that is wrong raises InputError. The job's `train.slices` may change until a worker starts.
    """

    # The number of examples, if it is known once `identity` has been called.
    length: int | None

    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """JSON that is equal for equal data on any host. Its keys complete "train_data's ..."."""

    @abstractmethod
    def trial_requests(self) -> tuple[Request, Request]:
        """Two slices with examples to try before step 1: the first, and a different one."""

    @abstractmethod
    def read(self, request: Request) -> Slice:
        """Equal requests give equal batches. The lanes of an epoch hold every example once.

        The next cursor is dry as soon as the lane has no example left.
        """

    @abstractmethod
    def evaluation(self, part: int, parts: int, max_examples: int) -> Iterator[Slice]:
        """The batches of one part. `max_examples` is for all parts together, and 0 for no limit."""

    def await_data(self) -> None:  # noqa: B027
        """Called first, and without a deadline, for data that is followed."""

    def use_segment(self, listing: str | None) -> None:
        """For data that is followed: `read` is of this segment from now on, or of none."""
        raise NotImplementedError

    def to_score(self, listing: str) -> Source:
        """For data that is followed: a source whose `evaluation` is of this segment."""
        raise NotImplementedError

    def findings(self) -> Findings:
        return Findings()

    def end_trial(self) -> None:  # noqa: B027
        """Called before this process is forked. The source must then hold no thread."""

    def hidden_state(self) -> str | None:
        """What makes a batch depend on those that were loaded before it, if anything is seen to."""
        return None

    def once_and_twice(self) -> list[Slice]:
        """A few examples, and then each of them twice; or nothing."""
        return []

    def plan_loading(self) -> None:  # noqa: B027
        """Called once for training data, after the trial slices and before any worker starts."""

    def start_worker(self) -> None:  # noqa: B027
        """Called in each worker while it still has one thread."""
