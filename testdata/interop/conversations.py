"""Made-up conversations with shared prefixes, as Mooncake logs for `tokentape convert`."""

import json
import random
from pathlib import Path

HASH_BLOCK = 16


def write_log(
    path: Path,
    *,
    sessions: int,
    seconds: float,
    systems: int,
    system_blocks: int,
    turn_blocks: tuple[int, int],
    reply_tokens: tuple[int, int],
    think_s: float,
    seed: int,
) -> Path:
    """Sessions of two to five turns. They begin at random, and lose the turns that would come after `seconds`."""
    choose, turns = random.Random(seed), []
    for _ in range(sessions):
        at, system = choose.uniform(0, seconds), choose.randrange(systems)
        blocks = [system * system_blocks + n for n in range(system_blocks)]
        for _ in range(choose.randint(2, 5)):
            blocks = [*blocks, *(choose.getrandbits(40) for _ in range(choose.randint(*turn_blocks)))]
            lengths = {"input_length": HASH_BLOCK * len(blocks), "output_length": choose.randint(*reply_tokens)}
            if at < seconds:
                turns.append((at, {"timestamp": round(1000 * at), "hash_ids": blocks} | lengths))
            at += think_s / 2 + choose.expovariate(2 / think_s)
    path.write_text("".join(json.dumps(turn) + "\n" for _, turn in sorted(turns, key=lambda turn: turn[0])))
    return path
