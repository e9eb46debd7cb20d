"""The profile page, saved and served, in headless Chromium; and the progress bar."""

import contextlib
import importlib.util
import json
import os
import pty
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request

import pytest

ENDLESS = "SELECT max(id % 7) FROM range(1000000000000000)"
MARKUP = "</script><img src=x onerror=alert(1)><!--"
SKEWED = f"""
    SELECT /*+ SHUFFLE_HASH(r), SKEW */ count(*)
    FROM (SELECT CASE WHEN id % 2 = 0 THEN '{MARKUP}' ELSE string(id) END k FROM range(600000)) l
    JOIN (SELECT CASE WHEN id = 0 THEN '{MARKUP}' ELSE string(id) END k FROM range(1000)) r ON l.k = r.k
"""
FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
)
needs_pyspark = pytest.mark.skipif(not importlib.util.find_spec("grpc"), reason="needs pyspark[connect]")


def eventually(find, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    if not shutil.which("chromium") or not shutil.which("chromedriver"):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    for flag in [*FLAGS.split(), "window-size=1400,1000", *(["no-sandbox"] if os.geteuid() == 0 else [])]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


def texts(browser, selector):
    return browser.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
    )


def history(path):
    return json.loads(re.search(r'id="history">(.*?)</script>', path.read_text())[1])


def profile(space, sql, *flags):
    space.start(sql, "--profile", "p.html", *flags).communicate()
    return history(space / "p.html")["queries"]


def operators(query, kind):
    return [node for node in query["runs"][-1]["final"] if node.get("kind") == kind]


def advice(query):
    return " ".join(text for node in query["runs"][-1]["final"] for text in node.get("advice", []))


def test_saved_page_shows_a_skewed_join_and_keeps_text_as_text(space, browser):
    (query,) = profile(space, SKEWED, "--threads", "2")
    (join,) = operators(query, "join")
    assert join["rows"] == 300000 + 500
    assert MARKUP in join["hotKeys"][0]["value"] and 0.45 < join["hotKeys"][0]["share"] < 0.55
    browser.get((space / "p.html").as_uri())
    assert MARKUP in texts(browser, "pre.sql")[0] and not texts(browser, "img")
    assert {"Plan", "Timeline", "Partitions", "Initial and final plan"} <= set(texts(browser, "h2"))
    assert any("Split skewed partition" in reason for reason in texts(browser, ".reasons li"))
    assert any("AQEShuffleRead" in line for line in texts(browser, ".tree .changed"))
    assert any(MARKUP in cell for cell in texts(browser, "td.code"))
    assert {"Thread 1", "Thread 2"} <= set(texts(browser, ".timeline text"))
    browser.find_element("css selector", ".card.join").click()
    assert "300,500" in texts(browser, ".details")[0]
    browser.find_element("link text", "All queries").click()
    assert len(eventually(lambda: texts(browser, "tr.opens"))) == 1 and not texts(browser, "img")
    assert not browser.get_log("browser")
    assert not browser.execute_script("return performance.getEntriesByType('resource')")


def test_cards_of_a_large_plan_do_not_overlap(space, browser):
    branch = "SELECT a.id % {0} k, count(*) n FROM range(100) a JOIN range(50) b ON a.id = b.id + {0} GROUP BY 1"
    profile(
        space,
        "SELECT * FROM "
        + " FULL JOIN ".join(f"({branch.format(n)}) t{n}" + " USING (k)" * (n > 1) for n in range(1, 13)),
    )
    browser.get((space / "p.html").as_uri())
    boxes = browser.execute_script("return [...document.querySelectorAll('.card')].map(e => e.getBoundingClientRect())")
    assert len(boxes) >= 59
    for i, a in enumerate(boxes):
        for b in boxes[:i]:
            assert (
                a["right"] <= b["left"] or b["right"] <= a["left"] or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]
            )


def test_pruning_spill_and_failure(space, browser):
    _, pruned, spilled, failed = profile(
        space,
        """CREATE TABLE t USING parquet PARTITIONED BY (p) AS SELECT id, id % 10 p FROM range(1000);
        SELECT sum(id) FROM t WHERE p < 3;
        SELECT max(r) FROM (SELECT rank() OVER (ORDER BY hash(id), id) r FROM range(3000000));
        SELECT sum(10 / (id - 5)) FROM t""",
        *("--memory", "32m"),
    )
    assert operators(pruned, "scan")[0]["scan"]["partitions"] == [3, 10]
    assert spilled["spilled"] and "--memory" in advice(spilled)
    assert (failed["state"], failed["errorClass"]) == ("failed", "DIVIDE_BY_ZERO") and operators(failed, "scan")
    for query, wanted in [(pruned, "3 of 10"), (spilled, "spilled"), (failed, "Division by zero")]:
        browser.get(f"{(space / 'p.html').as_uri()}#{query['number']}")
        eventually(lambda wanted=wanted: wanted in texts(browser, "main")[0])
    assert not browser.get_log("browser")


def test_advice_goes_once_it_is_followed(space):
    write = "INSERT OVERWRITE DIRECTORY '{}' USING parquet SELECT id * 7919 % 600011 customer_id FROM range(600011) {};"
    join = "SELECT count(*) FROM parquet.`a` a JOIN parquet.`b` b USING (customer_id)"
    before = profile(space, write.format("a", "") + write.format("b", "") + join)[-1]
    assert advice(before).count("sorted by customer_id") == 2
    after = profile(space, write.format("a", "ORDER BY 1") + write.format("b", "ORDER BY 1") + join)[-1]
    assert operators(after, "join")[0]["line"].startswith("SortMergeJoin") and not advice(after)


def test_a_changed_plan_has_its_reason(space):
    few = "SELECT id FROM range(300000) WHERE hash(id) % 1000 + id * 0 > 997"
    sql = f"SELECT count(*) FROM range(300000) a JOIN ({few}) b USING (id)"
    (query,) = profile(space, sql, "--conf", "spark.sql.autoBroadcastJoinThreshold=20k")
    assert any(node["line"].startswith("ShuffledHashJoin") for node in query["runs"][0]["initial"])
    (join,) = operators(query, "join")
    assert join["line"].startswith("BroadcastHashJoin") and join["notes"][0].startswith("Switched to a broadcast")


@pytest.mark.parametrize(
    "sql",
    [
        "SET spark.hadoop.fs.s3a.secret.key=hunter2",
        "CREATE TEMP VIEW v USING csv OPTIONS (path 'x', 'fs.s3a.secret.key' 'hunter2')",
        "CREATE TEMP VIEW v USING csv OPTIONS (password 'hunter2' 'oops')",
        "SELECT 'ftp://me:hunter2@localhost/x' AS url, 1 / 0",
    ],
)
def test_secrets_stay_off_the_page(space, sql):
    assert len(profile(space, sql)) == 1
    assert "hunter2" not in (space / "p.html").read_text()


def test_history_is_bounded(space):
    queries = profile(space, "SELECT 1;" * 1010)
    assert [query["number"] for query in queries] == list(range(11, 1011))


def test_a_bad_path_fails_before_any_work(space):
    assert "no/such/p.html" in space.error("CREATE TABLE t USING parquet AS SELECT 1 a", "--profile", "no/such/p.html")
    assert not list(space.folder.iterdir())


@contextlib.contextmanager
def serving(miter, *flags):
    pipe = subprocess.PIPE
    with subprocess.Popen([miter.path, "serve", "--port", "0", *flags], stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield process.stdout.readline().strip(), process.stderr.readline().split()[-1]
        finally:
            process.kill()


def status(url, method="GET", **headers):
    try:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(urllib.request.Request(url, headers=headers, method=method)).status
    except urllib.error.HTTPError as error:
        return error.code


@pytest.mark.sanitized
def test_page_takes_the_next_port_and_checks_token_and_host(miter):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with serving(miter, "--conf", f"spark.ui.port={port}") as (url, link):
            root, _, token = link.partition("?token=")
            assert port < int(root.strip("/").rpartition(":")[2]) < port + 100
            assert status(link) == status(f"{root}?token={url.partition('token=')[2]}") == 200
            assert status(root + "queries", Authorization=f"Bearer {token}") == 200
            assert status(root) == status(root + "queries") == status(link[:-1]) == 401
            assert status(root + "queries/1/cancel", "POST") == 401
            assert status(link, Host="example.com") == status(link, Host="localhost.example.com") == 403
            assert status(f"{root}queries/1?token={token}") == status(f"{root}../x?token={token}") == 404


@needs_pyspark
@pytest.mark.sanitized
def test_a_running_query_shows_its_plan_and_can_be_cancelled(miter, browser):
    from pyspark.sql.connect.session import SparkSession

    errors = []

    def run_endless():
        try:
            spark.sql(ENDLESS).collect()
        except Exception as error:
            errors.append(str(error))

    with serving(miter, "--conf", "spark.ui.port=0", "--threads", "1") as (url, link):
        spark = SparkSession(url)
        spark.client.set_retry_policies([])
        spark.range(10).filter("id > 3").count()
        thread = threading.Thread(target=run_endless)
        thread.start()
        browser.get(link)
        eventually(lambda: texts(browser, ".state") == ["running", "finished"])
        assert ENDLESS in texts(browser, "tr.opens")[0] and "range → filter" in texts(browser, "tr.opens")[1]
        browser.execute_script("document.querySelector('tr.opens').click()")
        eventually(lambda: any("Range" in card for card in texts(browser, ".card")))
        browser.execute_script("document.querySelector('button.cancel').click()")
        thread.join()
        assert "OPERATION_CANCELED" in errors[0]
        eventually(lambda: texts(browser, ".state") == ["cancelled"])
        assert not browser.get_log("browser")
        browser.get("about:blank")
        spark.stop()


JOB_START = "from pyspark.sql import SparkSession\nspark = SparkSession.builder.getOrCreate()\n"
JOB_ENVIRONMENT = os.environ | {"PYSPARK_PYTHON": sys.executable, "TERM": "xterm"}


@needs_pyspark
def test_a_job_saves_its_page_even_if_it_fails(miter, tmp_path):
    script = (
        "spark.sparkContext.setJobDescription('Totals')\n"
        "spark.range(5).mapInArrow(lambda rows: rows, 'id long').count()\n"
        "spark.sql('SELECT 1 / 0').show()"
    )
    (tmp_path / "job.py").write_text(JOB_START + script)
    done = miter.run("run", "--profile", "p.html", "job.py", cwd=tmp_path, env=JOB_ENVIRONMENT)
    assert done.returncode == 1 and done.stderr.startswith("Profile page: http://localhost:")
    assert "SELECT 1 / 0\n-------^^^" in done.stderr and "\r" not in done.stderr
    queries = history(tmp_path / "p.html")["queries"]
    assert [(query["label"], query["state"]) for query in queries] == [
        ("Totals (count at job.py:4)", "finished"),
        ("Totals (show at job.py:5)", "failed"),
    ]
    assert [run["final"][0]["line"] for run in queries[0]["runs"]] == ["MapInPython", "Result"]


@pytest.mark.parametrize("command", ["sql", pytest.param("run", marks=needs_pyspark)])
def test_progress_bar_on_a_terminal_is_erased(miter, tmp_path, command):
    (tmp_path / "job.py").write_text(f"{JOB_START}spark.sql('{ENDLESS}').show()")
    arguments = ["-e", ENDLESS] if command == "sql" else [tmp_path / "job.py"]
    screen, device = pty.openpty()
    with subprocess.Popen(
        [miter.path, command, "--threads", "1", *arguments], stderr=device, env=JOB_ENVIRONMENT
    ) as process:
        os.close(device)
        shown = b""
        while not re.search(rb"\r\[[=> ]+\] +\d+%  \d+\.\d s", shown):
            shown += os.read(screen, 1000)
        process.send_signal(2)
        with contextlib.suppress(OSError):
            while more := os.read(screen, 1000):
                shown += more
    os.close(screen)
    assert b"\r\033[K" in shown[shown.rindex(b"\r[") :]


def test_no_progress_bar_in_a_pipe(space):
    process = space.start(ENDLESS, "--threads", "1")
    time.sleep(1.5)
    process.send_signal(2)
    assert process.communicate()[1] == b"[OPERATION_CANCELED] The query was cancelled.\n"
