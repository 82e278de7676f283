"""What was read and what was set aside."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Tally:
    read: Counter[str] = field(default_factory=Counter)
    set_aside: Counter[str] = field(default_factory=Counter)
    noted: Counter[str] = field(default_factory=Counter)
    """Kept, but worth knowing about."""
    unused: dict[str, dict[str, None]] = field(default_factory=dict)
    """For each kind of file, the columns that were not read."""

    def lines(self) -> list[str]:
        groups = {"Read": self.read, "Set aside": self.set_aside, "Kept": self.noted}
        lines = []
        for heading, counts in groups.items():
            if found := [f"{count:>13,}  {what}" for what, count in counts.items() if count]:
                lines += [f"{heading}:", *found]
        for kind, names in self.unused.items():
            if names:
                listed = ", ".join(name[:40] for name in list(names)[:40])
                lines.append(f"Unused columns of the {kind}: {listed}. A --config can name them.")
        return lines
