"""Expected values are Python's csv module's, or Spark 4.1's where it loses nothing."""

import csv
import datetime
import gzip
import io
import os
import random
from decimal import Decimal

import pyarrow as pa
import pytest
from workspace import view

pytestmark = pytest.mark.sanitized


def read(space, content, schema="", name="a.csv", **options):
    space.write(name, content)
    return space.table(view("csv", name, schema, **options) + "SELECT * FROM t")


def refusal(space, content, schema="", **options):
    space.write("a.csv", content)
    return space.error(view("csv", "a.csv", schema, **options) + "SELECT * FROM t")


def test_names_quotes_and_empty_values(space):
    content = 'a,b,c,d,A,\n"",  x ,"q""r","a\\"b\\\\c",1,2\n"ab"cd, 1,"x" ,007,,a"b\n'
    assert read(space, content, header=True) == [
        ("a0", "b", "c", "d", "A4", "_c5"),
        (None, "  x ", 'q"r', 'a"b\\c', "1", "2"),
        ('"ab"cd', " 1", "x", "007", None, 'a"b'),
    ]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("a,b\r\n1,x\r\n2,y\r\n", {}),
        ("a,b\r1,x\r2,y", {}),
        ("\ufeffa,b\n1,x\n2,y\n", {}),
        ("\n\na,b\n\n1,x\n  \n2,y\n\n", {}),
        ("sep=;\na;b\n1;x\n2;y\n", {}),
        ("a,b\n1,x,\n2,y,,\n", {}),
        ("a\tb\n1\tx\n2\ty\n", {"sep": "\\t"}),
        ("a;b\n1;x\n2;y\n", {}),
        ('Report "1\r\n\r\na,b\r\n1,x\r\n2,y', {"skipRows": 2}),
        ("a||b\n1||x\n2||y\n", {"sep": "||"}),
        ("a,b~1,x~2,y~", {"lineSep": "~"}),
        ('#it\'s "open\na,b\n#,"\n1,x\n2,y\n', {"comment": "#"}),
        (
            "a , b\n 1 , 'x' \n2,y  \n",
            {"quote": "'", "ignoreLeadingWhiteSpace": True, "ignoreTrailingWhiteSpace": True},
        ),
        ("a,b\n1,x\n2,y\n".encode("utf-16"), {"encoding": "UTF-16"}),
    ],
)
def test_spellings_of_one_table(space, content, options):
    assert read(space, content, header=True, inferSchema=True, **options) == [("a", "b"), ("1", "x"), ("2", "y")]


def test_compressed_files(space):
    expected = [("_c0",), ("1",), ("2",)]
    assert read(space, gzip.compress(b"1\n") + gzip.compress(b"2\n"), name="a.csv.gz") == expected
    assert read(space, pa.compress(b"1\n2\n", "zstd", asbytes=True), name="a.csv.zst") == expected
    space.write("cut.csv.gz", gzip.compress(b"1\n" * 1000)[:-9])
    assert "cut.csv.gz is damaged" in space.error("SELECT * FROM csv.`cut.csv.gz`")


def test_inference_reads_every_row(space):
    columns = {
        "int": ("1", "-2"),
        "bigint": ("1", "3000000000"),
        "decimal(22,0)": ("1", "1" * 22),
        "double": ("1", "1e3"),
        "boolean": ("true", "FALSE"),
        "date": ("2024-01-02", "2024-02-29"),
        "timestamp": ("2024-01-02", "2024-01-02T03:04:05.678Z"),
        "string": ("1", "2024-02-30"),
    }
    early, late = (",".join(values) + "\n" for values in zip(*columns.values(), strict=True))
    space.write("a.csv", early * 30_000 + late)
    assert list(space.types("t", view("csv", "a.csv", inferSchema=True)).values()) == list(columns)


def test_given_types_and_patterns(space):
    schema = "a TINYINT, b DECIMAL(5,2), c DOUBLE, d DATE, e TIMESTAMP, f FLOAT"
    options = {"dateFormat": "dd/MM/yyyy", "timestampFormat": "d.M.yyyy H:mm", "timeZone": "+02:00", "nullValue": "NA"}
    assert read(space, "-128,1.005,-0.0,31/01/2024,1.2.2024 3:04,-Inf\nNA,NA,0.1,,NA,NaN\n", schema, **options)[1:] == [
        ("-128", "1.01", "-0.0", "2024-01-31", "2024-02-01 01:04:00", "-Infinity"),
        (None, None, "0.1", None, None, "NaN"),
    ]


@pytest.mark.parametrize(
    ("content", "schema", "message"),
    [
        ("1,2\r\n3,x\r\n", "a INT, b INT", "a.csv, line 2: 'x' in the column `b` is not a valid INT"),
        ("128\n", "a TINYINT", "line 1: '128'"),
        ('1,"a\nb"\n3,4,5\n', "", "a.csv, line 3: the record has 3 fields, not 2"),
        ("1,2\n3\n", "", "line 2: the record has 1 field, not 2"),
        ('1,2\n3,"4\n5,6\n', "", "line 2: a quote is never closed"),
        ("Report\na,b\n1,2\n", "", "Is the first line a title"),
        ("a;b\n1;2\n", "", "separated by ';'"),
        (b"a,b\ncaf\xe9,1\n", "", "line 2: the byte 0xE9 is not UTF-8"),
        ("", "", "UNABLE_TO_INFER_SCHEMA"),
    ],
)
def test_malformed_input_is_named(space, content, schema, message):
    assert message in refusal(space, content, schema)


def test_padded_title_is_no_header(space):
    assert "`skipRows`" in refusal(space, "Report,,\n,,\na,b,c\n1,2,3\n", header=True)
    assert read(space, ",a,,\n0,1,,\n", header=True)[0] == ("_c0", "a", "_c2", "_c3")


def test_unknown_option(space):
    assert "`heder`" in refusal(space, "a\n", heder=True)


def test_lenient_modes(space):
    content, schema = "1,2\nx,3\n4\n5,6,7\n", "a INT, b INT"
    assert read(space, content, schema, mode="PERMISSIVE")[1:] == [("1", "2"), (None, "3"), ("4", None), ("5", "6")]
    assert space.rows(view("csv", "a.csv", schema, mode="DROPMALFORMED") + "SELECT count(*) FROM t") == [("1",)]
    corrupt = space.rows(view("csv", "a.csv", schema + ", _corrupt_record STRING") + "SELECT _corrupt_record FROM t")
    assert corrupt == [(None,), ("x,3",), ("4",), ("5,6,7",)]


def test_headers_match_by_name(space):
    space.write("d/1.csv", "a,b\n1,2\n")
    space.write("d/2.csv", "B,a\n4,3\n")
    assert space.rows(view("csv", "d", header=True) + "SELECT * FROM t") == [("1", "2"), ("3", "4")]
    assert read(space, "a,b\n1,2\n", "b INT, a INT", header=True)[1] == ("2", "1")
    assert read(space, "a,b\n1,2\n", "x INT, y INT", header=True)[1] == ("1", "2")
    assert "no column `y`" in refusal(space, "a,b\n1,2\n", "b INT, y INT", header=True)
    space.write("d/3.csv", "a,b,c\n1,2,3\n")
    assert "d/3.csv" in space.error(view("csv", "d", header=True) + "SELECT * FROM t")


@pytest.mark.parametrize("cpu", ["portable", "avx2", "best"])
@pytest.mark.parametrize("seed", range(3))
def test_quoted_line_breaks_across_splits(space, seed, cpu):
    """Fields that look like records, and some that span several splits."""
    draw = random.Random(seed)
    pieces = ['"', ",", "\n", "\r\n", '\n7,"x",y\n', "é", "word", '""', " "] + ["\\"] * (seed == 0)

    def field():
        return "x" + "".join(draw.choices(pieces, k=400_000 if draw.random() < 0.00004 else draw.randrange(12)))

    rows = [(str(number), field(), field()) for number in range(40_000)]
    text = io.StringIO(newline="")
    csv.writer(text, lineterminator=["\n", "\r\n", "\r\n"][seed], quoting=seed % 2 ^ 1).writerows(rows)
    space.write("a.csv", text.getvalue())
    sql = view("csv", "a.csv", **({"escape": '"'} if seed == 0 else {})) + "SELECT * FROM t"
    assert space.rows(sql, "--threads", "4", env=os.environ | {"MITER_CPU": cpu}) == rows


@pytest.mark.parametrize("cpu", ["portable", "avx2", "best"])
@pytest.mark.parametrize("stray", ["", 'x"y', '"x"y', '"x" '])
def test_quotes_read_alike_by_parity_and_one_by_one(space, stray, cpu):
    """A comment character, or a stray quote nearby, makes the reader go from quote to quote."""
    draw = random.Random(stray)
    meanings = {"a": "a", "word ": "word ", ",": ",", "\n": "\n", '""': '"', '\\"': '"', "\\\\": "\\", "\\n": "\\n"}
    fields = [draw.choices(list(meanings), k=draw.randrange(9)) for _ in range(3000)]
    lines = [
        f'{n},"{"".join(field)}",{stray if n == 2000 else ""}' + draw.choice(["", ',""'])
        for n, field in enumerate(fields)
    ]
    space.write("a.csv", "\n".join(lines))
    by_parity, one_by_one = (
        space.rows(
            view("csv", "a.csv", "n INT, s STRING, t STRING", **options) + "SELECT * FROM t",
            env=os.environ | {"MITER_CPU": cpu},
        )
        for options in [{"nullValue": "-"}, {"nullValue": "-", "comment": "#"}]
    )
    assert by_parity == one_by_one
    assert [row[1] for row in by_parity] == ["".join(map(meanings.get, field)) for field in fields]


@pytest.mark.parametrize("options", ["header true", "sep ';', compression 'gzip'", "quoteAll true, encoding 'UTF-16'"])
def test_written_files_read_back(space, options):
    values = (
        "VALUES (1, 'a,b;c', TIMESTAMP'2024-01-02 03:04:05.123456'), (NULL, 'q\"\\\\', NULL),"
        " (3, ' two\\nlines ', TIMESTAMP'1969-12-31 23:59:59.5'), (NULL, NULL, NULL)"
    )
    space.text(f"INSERT OVERWRITE DIRECTORY 'o' USING csv OPTIONS ({options}) {values}")
    again = f"CREATE TEMP VIEW t (col1 INT, col2 STRING, col3 TIMESTAMP) USING csv OPTIONS (path 'o', {options});"
    assert space.rows(again + "SELECT * FROM t") == space.rows(values)


def test_written_text_is_sparks(space):
    space.text(
        "INSERT OVERWRITE DIRECTORY 'o' USING csv OPTIONS (header true) SELECT '' a, string(NULL) b, 'q\"r\\\\' c,"
        " TIMESTAMP'2024-01-02 03:04:05.123' d, TIMESTAMP_NTZ'2024-01-02 03:04:05' e, 1e10 f"
    )
    (path,) = (space / "o").glob("part-00000-*-c000.csv")
    assert path.read_text() == 'a,b,c,d,e,f\n"",,"q\\"r\\\\",2024-01-02T03:04:05.123Z,2024-01-02T03:04:05.000,1.0E10\n'


def test_numbers_and_dates_of_every_length(space):
    draw = random.Random(5)

    def digits(most):
        return "".join(draw.choices("0123456789", k=draw.randint(1, most)))

    days = [datetime.date.fromordinal(draw.randint(1, 3_652_059)) for _ in range(20_000)]
    rows = [(draw.choice(["", "-"]) + digits(18), f"{digits(11)[1:]}.{digits(9)}", str(day)) for day in days]
    space.write("a.csv", "".join(f"{whole},{real},{real},{day}\n" for whole, real, day in rows))
    found = space.rows(view("csv", "a.csv", "a BIGINT, b DOUBLE, c DECIMAL(20,9), d DATE") + "SELECT * FROM t")
    assert [(int(a), float(b), Decimal(c), d) for a, b, c, d in found] == [
        (int(whole), float(real), Decimal(real), day) for whole, real, day in rows
    ]


@pytest.mark.parametrize(
    "value", [".", "-", "1.2.3", "1:2", "12é", "2023-02-29", "2024-13-01", "2024-04-31", "2024/01/02"]
)
def test_near_misses_are_strings(space, value):
    space.write("a.csv", "1.5,2024-01-02\n" * 500 + f"{value},{value}\n")
    assert set(space.types("t", view("csv", "a.csv", inferSchema=True)).values()) == {"string"}
