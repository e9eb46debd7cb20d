"""Whole columns of seeded text and times agree with Python's own libraries, on every instruction set."""

import datetime
import json
import os
import random
import re
import zoneinfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

pytestmark = pytest.mark.sanitized


def saved(tmp_path, **columns):
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    return f"parquet.`{tmp_path / 't.parquet'}`"


def random_texts(alphabet, count, longest, seed):
    chance = random.Random(seed)
    return ["".join(chance.choices(alphabet, k=chance.randrange(longest))) for _ in range(count)]


def like(text, pattern):
    return bool(re.fullmatch(pattern.replace("_", ".").replace("%", ".*"), text, re.DOTALL))


@pytest.mark.parametrize("cpu", ["portable", "avx2", "best"])
def test_like(miter, tmp_path, cpu):
    texts = random_texts("aaabbä", 150, 7, 1) + random_texts("aabbcä", 150, 150, 2)
    patterns = [p for p in random_texts("aabä_%%", 150, 8, 3) if p.count("%") < 4] + ["%abcab%bca%", "%cäc_c%"]
    tests = ", ".join(f"s LIKE '{pattern}'" for pattern in patterns)
    done = miter.run(
        "sql",
        "--format",
        "csv",
        input=f"SELECT {tests} FROM {saved(tmp_path, s=texts)}",
        env=os.environ | {"MITER_CPU": cpu},
    )
    expected = [",".join(str(like(text, pattern)).lower() for pattern in patterns) for text in texts]
    assert done.stdout.splitlines()[1:] == expected, done.stderr


def test_patterns_from_a_column(miter, tmp_path):
    texts, patterns = random_texts("abä", 5000, 6, 4), random_texts("abä_%", 5000, 5, 5)
    found = miter.rows(f"SELECT int(s LIKE p), instr(s, p) FROM {saved(tmp_path, s=texts, p=patterns)}")
    assert found == [[str(int(like(s, p))), str(s.find(p) + 1)] for s, p in zip(texts, patterns, strict=True)]


def test_string_functions(miter, tmp_path):
    texts = random_texts("aZ @`{", 3000, 40, 6) + [None] + random_texts("aZ äÉß€😀", 3000, 40, 7)
    functions = {
        "upper(s)": str.upper,
        "lower(s)": str.lower,
        "length(s)": len,
        "substring(s, 3, 14)": lambda s: s[2:16],
        "right(s, 13)": lambda s: s[-13:],
        "reverse(s)": lambda s: s[::-1],
        "trim(s)": lambda s: s.strip(" "),
        "s || '-' || s": lambda s: f"{s}-{s}",
        "lpad(s, 20, '€')": lambda s: s[:20].rjust(20, "€"),
        "replace(s, 'aZ', 'longer')": lambda s: s.replace("aZ", "longer"),
        "translate(s, 'aZ', 'b')": lambda s: s.replace("a", "b").replace("Z", ""),
        "regexp_replace(s, '(a+)Z', '<$1>')": lambda s: re.sub("(a+)Z", r"<\1>", s),
        "size(split(s, ' '))": lambda s: len(s.split(" ")),
    }
    found = miter.rows(f"SELECT {', '.join(functions)} FROM {saved(tmp_path, s=texts)}")
    assert found == [[None if s is None else str(function(s)) for function in functions.values()] for s in texts]


def test_calendar(miter):
    first, last = (datetime.date(year, 1, 1) for year in (1, 9999))
    days = range(0, (last - first).days, 97)
    found = miter.rows(f"""
        SELECT d, dayofyear(d), weekday(d), weekofyear(d), make_date(year(d), month(d), day(d)) = date(string(d))
        FROM (SELECT DATE'0001-01-01' + int(id) AS d FROM range(0, {days.stop}, {days.step}))""")
    dates = (first + datetime.timedelta(day) for day in days)
    assert found == [
        [str(v) for v in (d, d.timetuple().tm_yday, d.weekday(), d.isocalendar().week, "true")] for d in dates
    ]


@pytest.mark.parametrize(
    "name", ["America/Sao_Paulo", "Australia/Lord_Howe", "Europe/Dublin", "Pacific/Apia", "Africa/Casablanca"]
)
def test_time_zones(miter, tmp_path, name):
    zone, epoch, chance = zoneinfo.ZoneInfo(name), datetime.datetime(1970, 1, 1), random.Random(8)
    # Each half hour of two years meets their gaps and overlaps; the second lies past the rule's first 400 years.
    seconds = [start + step * 1800 for start in (1293840000, 19880899200) for step in range(366 * 48)]
    seconds += [chance.randrange(-4 * 10**9, 10**11) for _ in range(3000)]
    shifts = ", ".join(
        f"unix_seconds({way}_utc_timestamp(timestamp_seconds(s), '{name}')) - s" for way in ("from", "to")
    )
    expected = []
    for second in seconds:
        time = epoch + datetime.timedelta(seconds=second)
        forward = time.replace(tzinfo=datetime.UTC).astimezone(zone).utcoffset()
        expected.append([str(int(offset.total_seconds())) for offset in (forward, -zone.utcoffset(time))])
    assert miter.rows(f"SELECT {shifts} FROM {saved(tmp_path, s=seconds)}") == expected


def random_json(chance, depth):
    kind = chance.randrange(6 if depth else 4)
    if kind < 4:
        return [chance.randrange(-99, 99), "".join(chance.choices('a"\\\nä😀', k=chance.randrange(20))), True, None][
            kind
        ]
    items = [random_json(chance, depth - 1) for _ in range(chance.randrange(4))]
    return items if kind == 4 else {f"k{i}": item for i, item in enumerate(items)}


def test_json_whole_and_damaged(miter, tmp_path):
    chance = random.Random(9)
    whole = [
        json.dumps([random_json(chance, 4)], indent=chance.choice([None, 1]), ensure_ascii=chance.random() < 0.5)
        for _ in range(2000)
    ]
    cut = [text[: chance.randrange(len(text))] for text in whole]
    found = miter.rows(f"""SELECT get_json_object(j, '$'), size(from_json(j, 'array<string>')), get_json_object(c, '$')
                           FROM {saved(tmp_path, j=whole, c=cut)}""")
    assert [[json.loads(text), size, damaged] for text, size, damaged in found] == [
        [json.loads(text), "1", None] for text in whole
    ]
