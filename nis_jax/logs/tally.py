"""What was read and what was set aside."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Tally:
    read: Counter[str] = field(default_factory=Counter)
    set_aside: Counter[str] = field(default_factory=Counter)
    noted: Counter[str] = field(default_factory=Counter)
    """Kept, but worth knowing about."""

    def lines(self) -> list[str]:
        groups = {"Read": self.read, "Set aside": self.set_aside, "Kept": self.noted}
        lines = []
        for heading, counts in groups.items():
            if found := [f"{count:>13,}  {what}" for what, count in counts.items() if count]:
                lines += [f"{heading}:", *found]
        return lines
