"""What goes wrong with the machine, and with the services that it sends to."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from random import Random

from benchmarks.year.ledger import Fault, Ledger
from benchmarks.year.machine import Machine, Victims
from benchmarks.year.serving import Receiver
from benchmarks.year.website import Website

_WATCHED_FOR = timedelta(minutes=10)
_NEVER = datetime.min.replace(tzinfo=UTC)


class Mishaps:
    """Each kind comes once, in a seeded order, before any comes again."""

    def __init__(
        self,
        machine: Machine,
        sites: Sequence[Website],
        services: tuple[Receiver, Receiver],
        ledger: Ledger,
        dice: Random,
    ) -> None:
        self._machine, self._sites, self._ledger, self._dice = machine, sites, ledger, dice
        self._alerts, self._webhook = services
        self._planned: list[tuple[datetime, Callable[[], None]]] = []
        self._deck: list[tuple[str, Callable[[], None]]] = []
        self._down_until = self._unsettled_until = _NEVER
        self._is_kill_armed = False
        self.webhook_fault: Fault | None = None

    @property
    def is_busy(self) -> bool:
        return bool(self._planned or self._is_kill_armed)

    @property
    def is_machine_down(self) -> bool:
        return self._machine.true_time < self._down_until

    @property
    def is_unsettled(self) -> bool:
        """Whether something has just happened, so that no wake may be left out."""
        return self._machine.true_time < self._unsettled_until

    def plan_one(self) -> None:
        self._deck = self._deck or self._dice.sample(kinds := self._kinds(), len(kinds))
        name, begin = self._deck.pop()
        self._ledger.counts[f"mishap: {name}"] += 1
        self._after(self._dice.uniform(0, 24), begin)

    def carry_out(self) -> None:
        for each in [each for each in self._planned if each[0] <= self._machine.true_time]:
            self._planned.remove(each)
            each[1]()
            self._unsettle()

    def _kinds(self) -> list[tuple[str, Callable[[], None]]]:
        return [
            ("runs killed", partial(self._kill, "their children")),
            ("wakes killed", partial(self._kill, "commands")),
            ("reboot", partial(self._kill, "all")),
            ("power cut", lambda: self._go_down(self._dice.uniform(5, 40))),
            ("clock ahead", lambda: self._jump(self._dice.uniform(0.5, 9))),
            ("clock behind", lambda: self._jump(-self._dice.uniform(0.5, 9))),
            ("clock days ahead", lambda: self._jump(24 * self._dice.uniform(4, 40))),
            ("alert service down", partial(self._stop_service, self._alerts)),
            ("webhook down", partial(self._stop_service, self._webhook)),
        ]

    def _after(self, hours: float, action: Callable[[], None]) -> None:
        self._planned.append((self._machine.true_time + timedelta(hours=hours), action))

    def _unsettle(self) -> None:
        self._unsettled_until = max(self._machine.true_time, self._down_until) + _WATCHED_FOR

    def _kill(self, victims: Victims) -> None:
        """Kill in the middle of a crawl, at one of the next requests to one site."""
        site, left = self._dice.choice(self._sites), iter(range(self._dice.randint(1, 12)))

        def count_down() -> None:
            if self._machine.is_running_for_cron and next(left, None) is None:
                site.on_request, self._is_kill_armed = lambda: None, False
                self._machine.kill(victims)
                self._go_down(self._dice.uniform(0.05, 0.7) * (victims == "all"))

        site.on_request, self._is_kill_armed = count_down, True

    def _go_down(self, hours: float) -> None:
        self._down_until = self._machine.true_time + timedelta(hours=hours)
        self._after(hours, lambda: None)
        self._unsettle()

    def _jump(self, hours: float) -> None:
        self._machine.clock_error = timedelta(minutes=round(hours * 60))
        self._after(
            self._dice.uniform(6, 40), lambda: setattr(self._machine, "clock_error", timedelta())
        )

    def _stop_service(self, service: Receiver) -> None:
        service.is_down = True
        self._after(self._dice.uniform(24, 60), lambda: setattr(service, "is_down", False))
        if service is self._webhook:
            self.webhook_fault = Fault(self._ledger.day, "the webhook", "webhook down", "503")
            self._ledger.faults.append(self.webhook_fault)
