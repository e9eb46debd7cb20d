"""Each operator on just enough rows that threads share its work, which is what the thread sanitizer needs."""

import pytest
from workspace import Workspace

SCRIPT = """
INSERT OVERWRITE DIRECTORY 'p' USING parquet
  SELECT id, id*7%50021 k, concat('some long text ', id%999) s, id%5 g FROM range(120000);
INSERT OVERWRITE DIRECTORY 'c' USING csv SELECT * FROM parquet.`p`;
INSERT OVERWRITE DIRECTORY 'j' USING json SELECT * FROM parquet.`p` WHERE id < 40000;
CREATE TABLE t USING parquet PARTITIONED BY (g) AS SELECT * FROM parquet.`p`;
SELECT count(_c2) FROM csv.`c` WITH (inferSchema 'true');
SELECT max(s) FROM json.`j`;
SELECT count(*), count(b.id) FROM t a FULL JOIN (SELECT id FROM range(0,9000,3)) b ON a.k%5000=b.id;
SELECT count(*) FROM range(3000) b LEFT SEMI JOIN t a ON a.k%2000=b.id%1000;
SELECT /*+ SHUFFLE_HASH(b) */ count(b.s) FROM t a FULL JOIN t b ON a.k=b.id;
SELECT /*+ MERGE(b) */ count(b.s) FROM t a FULL JOIN t b ON a.k=b.id;
SELECT count(a.id) FROM t a JOIN (SELECT * FROM t WHERE id%97=0) b ON a.k=b.k AND a.s=b.s;
SELECT count(a.id) FROM t a RIGHT JOIN range(0,60000,50) b ON a.k BETWEEN b.id AND b.id+3;
SELECT sum(hash(*)) FROM (SELECT k, count(DISTINCT s), sum(id), median(id) FROM t GROUP BY k);
SELECT sum(hash(*)) FROM (SELECT s, max(id) FROM t GROUP BY s);
SELECT sum(hash(*)) FROM (SELECT rank() OVER (PARTITION BY s ORDER BY k), sum(id) OVER (PARTITION BY g) FROM t);
SELECT id FROM t ORDER BY s, k, id LIMIT 1 OFFSET 110000;
SELECT id FROM t ORDER BY k DESC, id LIMIT 1;
"""


@pytest.fixture(scope="module")
def on_one_thread(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("one")).text(SCRIPT, "--threads", "1")


@pytest.mark.parametrize("memory", ["1g", "16m"])
def test_threads_change_no_answer(space, on_one_thread, memory):
    assert space.text(SCRIPT, "--threads", "4", "--memory", memory) == on_one_thread
