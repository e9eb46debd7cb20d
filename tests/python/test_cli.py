"""miter sql: where statements come from, how results print, and how it fails."""

import json
import os
import pty
import select
import signal
import subprocess
import time

import pytest

pytestmark = pytest.mark.sanitized
ENDLESS = "SELECT max(id * id % 7) FROM range(3000000000) a CROSS JOIN range(1000000) b(other) WHERE id % 1000 <> other"


def test_table(miter):
    done = miter.run("sql", "-e", "SELECT * FROM VALUES (1, '東京'), (NULL, 'a\\nb') t(number, s)")
    assert done.stdout.splitlines() == [
        "+------+----+",
        "|number|s   |",
        "+------+----+",
        "|1     |東京|",
        "|NULL  |a\\nb|",
        "+------+----+",
    ]


def test_csv_tells_null_from_empty(miter):
    sql = """SELECT NULL AS a, '' AS b, 'x,"y"' AS `c,d`, 'NA' AS e, 1.50 AS f"""
    assert miter.run("sql", "--format", "csv", "-e", sql).stdout == 'a,b,"c,d",e,f\n,"","x,""y""",NA,1.50\n'
    assert miter.run("sql", "--format", "csv", "--null", "NA", "-e", sql).stdout.endswith('NA,,"x,""y""","NA",1.50\n')


def test_json(miter):
    sql = """SELECT 1 AS a, NULL AS b, 'q"\\n\\t' AS c, double('NaN') AS d, DATE'2024-01-02' AS e, true AS f,
             array(1, NULL) AS g, map(1, 'x') AS h, named_struct('i', 2.5) AS j"""
    assert json.loads(miter.run("sql", "--format", "json", "-e", sql).stdout) == {
        "a": 1, "b": None, "c": 'q"\n\t', "d": "NaN", "e": "2024-01-02", "f": True,
        "g": [1, None], "h": {"1": "x"}, "j": {"i": 2.5},
    }  # fmt: skip


def test_large_results_keep_their_order(miter):
    assert miter.rows("SELECT id FROM range(200000)", "--threads", 4) == [[str(i)] for i in range(200000)]


def test_only_results_print(miter, tmp_path):
    script = (
        "\ufeffSET x=1;\r\nCREATE TEMP VIEW v AS SELECT ';' AS s; -- it's; fine\r\n;/* ; */ SELECT s FROM v;SELECT 2 n"
    )
    (tmp_path / "script.sql").write_text(script)
    assert miter.run("sql", "--format", "csv", "-f", tmp_path / "script.sql").stdout == "s\n;\nn\n2\n"
    assert miter.run("sql", "--format", "csv", input=script).stdout == "s\n;\nn\n2\n"


def test_error_stops_the_script_and_gives_its_place(miter):
    done = miter.run("sql", "--format", "csv", input="SELECT 1 AS a;\nSELECT 'é' + ) FROM t;\nSELECT 3")
    assert (done.returncode, done.stdout) == (1, "a\n1\n")
    assert done.stderr.startswith("[PARSE_SYNTAX_ERROR] ")
    assert "(line 2, pos 13)" in done.stderr
    assert miter.error("SELECT 1 / 0").startswith("[DIVIDE_BY_ZERO] ")


def test_settings_from_options(miter):
    assert miter.rows("SELECT 1 / 0", "--conf", "spark.sql.ansi.enabled=false", "--memory", "64m") == [[None]]
    assert miter.rows("SET miter.threads", "--threads", 3) == [["miter.threads", "3"]]
    assert "miter.threads" in miter.error("SELECT 1", "--threads", 0)


@pytest.mark.parametrize(
    "arguments",
    [[], ["walk"], ["sql", "--format", "xml"], ["sql", "--memory", "lots"], ["sql", "--conf", "a"], ["sql", "x.sql"]],
)
def test_usage_errors(miter, arguments):
    done = miter.run(*arguments, input="")
    assert done.returncode == 2
    assert "usage: miter sql" in done.stderr


def test_missing_script_is_named(miter, tmp_path):
    assert "nothing.sql" in miter.error("", "-f", tmp_path / "nothing.sql")


def test_full_output_is_an_error(miter):
    with open("/dev/full", "w") as full:
        done = subprocess.run([miter.path, "sql", "-e", "SELECT 1"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert "No space left" in done.stderr


def test_nesting_limit(miter):
    assert miter.rows("SELECT " + "(" * 900 + "1" + ")" * 900) == [["1"]]
    for opening in ["(", "- ", "NOT ", "abs(", "(SELECT ", "CASE WHEN "]:
        assert miter.error("SELECT " + opening * 50000 + "1").startswith("[FAILED_TO_PARSE_TOO_COMPLEX]")


def test_long_chains(miter):
    numbers = range(5000)
    assert miter.rows("SELECT count(*) FROM range(9000) WHERE " + " OR ".join(f"id = {n}" for n in numbers)) == [
        ["5000"]
    ]
    assert miter.rows("SELECT count(*) FROM VALUES " + ", ".join(f"({n}, 'a')" for n in numbers)) == [["5000"]]
    assert miter.rows(f"SELECT count(*) FROM ({' UNION ALL '.join(f'SELECT {n}' for n in numbers)})") == [["5000"]]


def read_until(fd, text):
    seen = ""
    while text not in seen:
        assert select.select([fd], [], [], 60)[0], seen
        seen += os.read(fd, 4096).decode()
    return seen


def test_answers_each_statement_from_a_pipe(miter):
    command = [miter.path, "sql", "--format", "csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(b"SELECT 6 * 7 AS a; SELECT 'x;")
        read_until(process.stdout.fileno(), "42\n")
        assert process.communicate(b"y' AS b")[0] == b"b\nx;y\n"


def test_shell_cancels_and_goes_on(miter):
    terminal, device = pty.openpty()
    with subprocess.Popen([miter.path, "sql"], stdin=device, stdout=device, stderr=device) as process:
        try:
            read_until(terminal, "miter> ")
            os.write(terminal, b"SELECT 6 *\n")
            read_until(terminal, "-> ")
            os.write(terminal, f"7; {ENDLESS};\n".encode())
            read_until(terminal, "|42 ")
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            seen = read_until(terminal, "[OPERATION_CANCELED]")
            if "miter> " not in seen:
                read_until(terminal, "miter> ")
            os.write(terminal, b"exit\n")
            assert process.wait(60) == 0
        finally:
            process.kill()
            os.close(terminal)
            os.close(device)
