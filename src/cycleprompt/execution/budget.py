"""The limits on one command's calls and cost. A call's maximum cost is reserved before the call is sent."""

from cycleprompt.errors import RunStoppedError
from cycleprompt.storage.records import CallMetadata


class Budget:
    def __init__(self, max_calls: int | None, max_cost: float | None) -> None:
        self._max_calls, self._max_cost = max_calls, max_cost
        self._call_count = self.in_flight = 0
        self._spent_cost = self._reserved_cost = 0.0
        # The highest ratio of a real cost to its reservation. A service that ignores the length limit raises it.
        self._overrun_ratio = 1.0

    def is_awaiting_first_cost(self, call: CallMetadata) -> bool:
        """Under `max_cost`, the first paid call goes alone, to show whether reservations cover the real cost."""
        return self._max_cost is not None and bool(call.max_cost and self._reserved_cost) and not self._spent_cost

    def reserve_call(self, call: CallMetadata) -> bool:
        """Return False if the call must wait until the real cost of those in flight is known."""
        call_cost = call.max_cost or 0.0
        if self._max_calls is not None and self._call_count >= self._max_calls:
            raise RunStoppedError(f"Stopped at `max_calls` {self._max_calls}.")
        max_total = self._spent_cost + self._overrun_ratio * (self._reserved_cost + call_cost)
        if self._max_cost is not None and max_total > self._max_cost:
            if self.in_flight:
                return False
            next_cost = self._overrun_ratio * call_cost
            raise RunStoppedError(
                f"Stopped at `max_cost` {self._max_cost:g}: the next call could cost ${next_cost:.4f}."
            )
        self._call_count += 1
        self.in_flight += 1
        self._reserved_cost += call_cost
        return True

    def release_call(self, call: CallMetadata, cost: float | None) -> None:
        """Replace a reservation by the real cost. If that is unknown, the whole reservation counts as spent."""
        call_cost = call.max_cost or 0.0
        self.in_flight -= 1
        self._reserved_cost = self._reserved_cost - call_cost if self.in_flight else 0.0
        self._spent_cost += call_cost if cost is None else cost
        if cost and call_cost:
            self._overrun_ratio = max(self._overrun_ratio, cost / call_cost)

    def cancel_reservation(self, call: CallMetadata) -> None:
        self.release_call(call, 0.0)
        self._call_count -= 1
