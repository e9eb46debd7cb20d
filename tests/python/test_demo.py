"""The demo's job, against the same arithmetic in Python."""

import math
import os
import random
import subprocess
from collections import Counter
from pathlib import Path

from workspace import MITER

DEMO = Path(__file__).parents[2] / "examples/demo.sh"


def demo_rows(*arguments):
    done = subprocess.run([DEMO, *arguments], env=os.environ | {"MITER": MITER}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [
        [float(cell) for cell in line.split("|")[1:-1]]
        for line in done.stdout.splitlines()
        if line[:1] == "|" and line[1].isdigit()
    ]


def test_generated_ratings_find_the_genre():
    rows = demo_rows()
    assert len(rows) == 10
    assert all(item % 10 == similar % 10 for item, similar, _, _ in rows)


def test_given_ratings(tmp_path):
    draw = random.Random(3)
    ratings = {(user, item): draw.randint(1, 5) for user in range(120) for item in range(30) if draw.random() < 0.8}
    path = tmp_path / "my ratings's.data"
    path.write_text("".join(f"{user}\t{item}\t{rating}\t0\n" for (user, item), rating in ratings.items()))
    counts = Counter(item for _, item in ratings)
    chosen = min(counts, key=lambda item: (-counts[item], item))
    expected = []
    for item in set(counts) - {chosen}:
        users = [user for user in range(120) if (user, item) in ratings and (user, chosen) in ratings]
        a, b = ([ratings[user, one] for user in users] for one in (chosen, item))
        cosine = sum(x * y for x, y in zip(a, b, strict=True)) / (math.hypot(*a) * math.hypot(*b))
        expected.append((-cosine, [chosen, item, round(cosine, 4), len(users)]))
    assert demo_rows(path) == [row for _, row in sorted(expected)[:10]]
