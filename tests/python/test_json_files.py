"""JSON and text files. Expected values are Python's json module's, or Spark's documented rules."""

import gzip
import itertools
import json
import random

import pyarrow as pa
import pytest
from workspace import view

pytestmark = pytest.mark.sanitized
RECORDS = [{"b": "é\n", "a": 1}, {"a": 2, "b": None}]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
BROKEN = '{"a": 1, "b": "x"}\n\n{"a": "two", "b": "y"}\n{"a": 3,\n{"a": 4}\n'


def read(space, content, schema="", name="a.json", select="*", **options):
    space.write(name, content)
    return space.table(view("json", name, schema, **options) + f"SELECT {select} FROM t")


def refusal(space, content, schema="", **options):
    space.write("a.json", content)
    return space.error(view("json", "a.json", schema, **options) + "SELECT * FROM t")


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.json", LINES, {}),
        ("a.json", "\ufeff" + LINES.replace("\n", "\r\n \r\n"), {}),
        ("a.json", LINES.replace("\n", "\r").strip(), {}),
        ("a.json", LINES.replace("\n", ""), {}),
        ("a.json", LINES.replace("\n", "||"), {"lineSep": "||"}),
        ("a.json", json.dumps(RECORDS), {}),
        ("a.json", json.dumps(RECORDS, indent=2), {"multiLine": True}),
        ("a.json", LINES.encode("utf-16"), {"encoding": "UTF-16"}),
        ("a.json", "{a: 01, b: 'é\\n'}\n{a: 2}", {"allowUnquotedFieldNames": True, "allowNumericLeadingZeros": True}),
        ("a.json.gz", gzip.compress(LINES.encode(), mtime=0), {}),
        ("a.json.zst", pa.compress(LINES.encode(), "zstd", asbytes=True), {}),
    ],
)
def test_spellings_of_one_file(space, name, content, options):
    assert read(space, content, name=name, **options) == [("a", "b"), ("1", "é\n"), ("2", None)]


def test_inference_sees_every_row(space):
    rows = [{"n": i, "wide": i, "s": {"x": [i]}} for i in range(40000)]
    rows.append({"n": 0.5, "wide": 10**19, "s": {"late": True}, "none": None, "empty": {}})
    space.write("a.json", "\n".join(map(json.dumps, rows)))
    assert space.types("json.`a.json`") == {
        "n": "double",
        "none": "string",
        "s": "struct<late:boolean,x:array<bigint>>",
        "wide": "decimal(20,0)",
    }
    total = str(sum(range(40000)))
    assert space.rows("SELECT count(*), sum(s.x[0]), max(wide) FROM json.`a.json`") == [("40001", total, str(10**19))]


def test_malformed_rows(space):
    schema = "a INT, b STRING"
    assert "Line 4 of the file a.json" in refusal(space, BROKEN, "b STRING")
    assert "Line 4 of the file a.json" in refusal(space, BROKEN, mode="FAILFAST")
    misfit = refusal(space, BROKEN.replace("3,", "3}"), schema)
    assert 'Line 3 of the file a.json is malformed: "two" in the column `a`' in misfit
    assert read(space, BROKEN, schema, mode="permissive")[1:] == [("1", "x"), (None, "y"), (None, None), ("4", None)]
    assert read(space, BROKEN, schema, select="b", mode="DROPMALFORMED")[1:] == [("x",), (None,)]
    assert read(space, BROKEN, schema + ", bad STRING", select="b, bad", columnNameOfCorruptRecord="bad")[1:] == [
        ("x", None),
        ("y", '{"a": "two", "b": "y"}'),
        (None, '{"a": 3,'),
        (None, None),
    ]
    inferred = read(space, BROKEN)
    assert (inferred[0], inferred[3]) == (("_corrupt_record", "a", "b"), ('{"a": 3,', None, None))
    assert read(space, '{"a": ""}\n{"a": 1}', select="a, 0")[1:] == [(None, "0"), ("1", "0")]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (json.dumps(RECORDS, indent=2), {}, "multiLine"),
        ('[\n{"a": 1},\n{"a": 2}\n]', {}, "multiLine"),
        ('[\n{"a": 1},\n{"a": x}\n]', {"multiLine": True}, "Line 3 "),
        ("1\n2\n", {}, "must be an object"),
        (LINES.encode("utf-16"), {}, "encoding"),
        (LINES.encode("latin-1"), {"mode": "FAILFAST"}, "encoding"),
        ('{"a": 1, "A": 2}', {}, "letter case"),
        ("\n", {}, "UNABLE_TO_INFER_SCHEMA"),
        (LINES, {"header": True}, "`header`"),
        (LINES, {"mode": "lax"}, "lax"),
        (json.dumps(dict.fromkeys(range(10001), 1)), {}, "MAP"),
    ],
    ids=range(11),
)
def test_refusals_name_the_cause(space, content, options, message):
    assert message in refusal(space, content, **options)


def test_line_numbers_past_the_first_split(space):
    assert "Line 150001 " in refusal(space, '{"a": 1}\r\n' * 150000 + "oops\r\n", "a INT")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "<>", "||"])
def test_lines_across_splits(space, end):
    generator = random.Random(1)
    lengths = [(1 << 20) - 1, 0, (1 << 20) - 4, 5 << 19] + [generator.randrange(200) for _ in range(12000)]
    space.write("a.txt", "".join("x" * length + end for length in lengths))
    setup = view("text", "a.txt", **({} if end.isspace() else {"lineSep": end}))
    assert space.rows(setup + "SELECT length(value) FROM t") == [(str(length),) for length in lengths]


def test_whole_text_and_partitions(space):
    space.write("t/p=1/a.txt", "a\nb\n")
    space.write("t/p=2/a.txt", "c")
    assert space.rows(view("text", "t", wholetext=True) + "SELECT * FROM t") == [("a\nb\n", "1"), ("c", "2")]
    assert space.rows("SELECT count(*) FROM text.`t` WHERE p = (SELECT min(p) FROM text.`t`)") == [("2",)]
    assert "one column" in space.error(view("text", "t", "n INT") + "SELECT * FROM t")


def test_writing(space):
    query = "SELECT 1 n, CAST(NULL AS INT) m, array(named_struct('k', 'a\"')) s, DATE'2024-01-31' d"
    space.text(f"INSERT OVERWRITE DIRECTORY 'j' USING json OPTIONS (compression 'gzip') {query}")
    (file,) = (space / "j").glob("part*.json.gz")
    assert gzip.decompress(file.read_bytes()) == b'{"n":1,"s":[{"k":"a\\""}],"d":"2024-01-31"}\n'
    space.text("INSERT OVERWRITE DIRECTORY 'x' USING text OPTIONS (lineSep ';') VALUES ('a'), (NULL), ('b')")
    assert [file.read_text() for file in (space / "x").glob("part*.txt")] == ["a;;b;"]
    assert "one column" in space.error("INSERT OVERWRITE DIRECTORY 'y' USING text SELECT 'a', 'b'")
    table = "CREATE TABLE e USING json PARTITIONED BY (p) AS SELECT id, map('k', id) m, id % 2 p FROM range(10);"
    assert space.rows(table + "SELECT sum(m.k) FROM e WHERE p = 1") == [("25",)]


def test_written_timestamps_lose_nothing(space):
    times = "(TIMESTAMP'2024-01-31 12:00:00.5'), (TIMESTAMP'2024-01-31 12:00:00.123456')"
    space.text(f"INSERT OVERWRITE DIRECTORY 'j' USING json SELECT * FROM VALUES {times} v(t)")
    assert space.rows("SELECT t FROM json.`j`") == [("2024-01-31T12:00:00.500Z",), ("2024-01-31T12:00:00.123456Z",)]
    assert space.rows(view("json", "j", "t TIMESTAMP") + "SELECT min(t) FROM t") == [("2024-01-31 12:00:00.123456",)]


def test_lines_of_one_shape_keep_their_own_values(space):
    """Padding moves each value across the 64-byte blocks in which lines are outlined."""
    choose = random.Random(5)
    lines = []
    for _ in range(3000):
        pad = "".join(choose.choices("ab:,{ 01'", k=choose.randrange(130)))
        whole = choose.choice([0, 7, -12, 10**17, -(10**18), choose.randrange(10**6)])
        real = choose.choice(["0.5", "-0.05", "10.00", "1e5", "-2.5E-03", f"{choose.random():.17f}"])
        text = "".join(
            choose.choices(["", "x", "é: 1", "12", '\\"', "\\\\", "\\u00e9", "\\t", "\\/"], k=choose.randrange(4))
        )
        gap = choose.choice(["", " "])
        lines.append(f'{{"pad":{gap}"{pad}","n":{gap}{whole},"s":{{"l":[{real},3],"t":{gap}"{text}"}}}}')
    rows = read(space, "\n".join(lines), select="pad, n, s.l[0], s.t")
    records = map(json.loads, lines)
    assert [(pad, int(n), float(real), text) for pad, n, real, text in rows[-len(lines) :]] == [
        (record["pad"], record["n"], record["s"]["l"][0], record["s"]["t"]) for record in records
    ]


@pytest.mark.parametrize("pad", [1, 52, 53, 54])
def test_a_known_shape_hides_no_odd_number(space, pad):
    line = '{"p":"' + "x" * pad + '","n":%s}\n'
    assert "Line 101 " in refusal(space, line % 12 * 100 + line % "012", "p STRING, n BIGINT")
    assert read(space, line % 12 * 100 + line % 10**22, select="max(n)")[-1][0] == str(10**22)


@pytest.mark.parametrize("pad", [1, 56, 57, 58])
@pytest.mark.parametrize("escape", ["\\x", "\\u12g4", "\\u12", "\\"])
def test_a_known_shape_hides_no_wrong_escape(space, pad, escape):
    line = '{"p":"' + "x" * pad + '%s"}\n'
    assert "Line 101 " in refusal(space, line % "\\n" * 100 + line % escape, "p STRING")


def test_shapes_tell_strings_in_arrays_from_names(space):
    choose = random.Random(6)

    def words():
        return ["".join(choose.choices('ab[],:" \\', k=choose.randrange(40))) for _ in range(choose.randrange(3))]

    records = [{"a": words(), choose.choice("bc"): [words()], "d": [{choose.choice("ef"): "x"}]} for _ in range(4000)]
    lines = [json.dumps(record, separators=choose.choice([(",", ":"), (", ", ": ")])) for record in records]
    rows = read(space, "\n".join(lines), select="to_json(struct(a, b, c, d))")
    assert [json.loads(text) for (text,) in rows[1:]] == records


def test_utf8_is_judged_as_python_judges_it(space):
    edges = [0x41, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0]
    texts = [
        bytes([lead, *rest]) for lead in range(0xBF, 0xF9) for rest in itertools.product(edges, edges[:3], edges[:2])
    ]
    content = b"".join(b'{"n":%d,"s":"%s%s"}\n' % (n, b"x" * (n % 40), text) for n, text in enumerate(texts))
    rows = read(space, content, "n INT, s STRING", select="n", mode="DROPMALFORMED")
    assert [int(n) for (n,) in rows[1:]] == [
        n for n, text in enumerate(texts) if "\ufffd" not in text.decode(errors="replace")
    ]


def test_keys_match_a_schema_in_any_letter_case(space):
    content = '{"ID": 1}\n{"Id": 2, "id": 3}\n{"id": 4, "ID": 5}\n'
    assert read(space, content, "id INT") == [("id",), ("1",), ("3",), ("4",)]
