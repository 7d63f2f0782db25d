"""When a piece of work must end."""

import math
import time
from dataclasses import dataclass, field


@dataclass
class Deadline:
    """`at` is by the wall clock, so that it means the same in another process. `stops` notes what it cut short."""

    at: float = math.inf
    stops: list[float] = field(default_factory=list)

    @classmethod
    def after(cls, seconds: float | None) -> "Deadline":
        if seconds is None:
            return cls()
        return cls(time.time() + seconds)

    @property
    def seconds_left(self) -> float:
        return self.at - time.time()

    @property
    def is_set(self) -> bool:
        return math.isfinite(self.at)

    def share(self, fraction: float) -> "Deadline":
        """For a part of the work, which may take this share of the time that is left."""
        if not self.is_set:
            return self
        return Deadline(time.time() + fraction * self.seconds_left, self.stops)

    def at_least(self, seconds: float) -> "Deadline":
        if self.seconds_left >= seconds:
            return self
        return Deadline(time.time() + seconds, self.stops)

    def must_stop(self) -> bool:
        """Ask only where work remains, since a yes is noted."""
        if self.seconds_left > 0:
            return False
        self.stops.append(self.at)
        return True
