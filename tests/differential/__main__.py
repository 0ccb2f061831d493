"""Run many draws, and list those that differ: python -m tests.differential FIRST_SEED COUNT"""

import re
import sys
from collections import Counter

from tests.differential.comparison import compare, make_draw


def main(first, count):
    outcomes, shortcuts = Counter(), Counter()
    for seed in range(first, first + count):
        draw = make_draw(seed)
        try:
            outcome = compare(draw)
        except Exception as error:
            outcome = "different"
            shown = re.sub(r"\w+=None, ", "", " ".join(str(draw).split()))
            print(f"seed {seed}: {error!r:.300}\n    {shown:.700}", flush=True)
        outcomes[outcome] += 1
        if outcome == "equal" and draw.interface in ("evaluate", "search"):
            shortcuts.update((draw.shortcut or "none").split(", "))
    print(dict(outcomes), f"shortcuts: {dict(shortcuts)}", sep="\n")
    return outcomes["different"] > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
