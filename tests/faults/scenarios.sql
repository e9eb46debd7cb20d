-- After this block, each block is a name and statements, the last of which meets the faults. Of those before it, SET,
-- CREATE TEMP and CACHE prepare the session, and the others the files; MOVE PATTERN PATH renames a file, and OPEN
-- opens a session.
-- What may change is the tables t and db.t, the view v and the folder out. Results hold only integers and text.

-- session
OPEN

-- join-broadcast
SELECT /*+ BROADCAST(b) */ a.id, b.s FROM range(300) a
FULL JOIN (SELECT id % 40 AS k, concat('a rather long value ', id) AS s FROM range(60)) b ON a.id * 3 = b.k

-- join-shuffled
SELECT /*+ SHUFFLE_HASH(b) */ a.id, b.id FROM range(300) a
LEFT JOIN range(200) b ON concat('a rather long key ', a.id % 50) = concat('a rather long key ', b.id) AND a.id > b.id

-- join-merge
SELECT /*+ MERGE(b) */ a.id, b.id FROM range(300) a FULL JOIN range(200) b ON a.id * 1000003 = b.id * 2000006

-- join-range
SELECT a.id, b.id FROM range(200) a JOIN range(100) b ON a.id BETWEEN b.id * 2 AND b.id * 2 + 3

-- join-nested-loop
SELECT a.id, b.id FROM range(40) a RIGHT JOIN range(30) b ON a.id * b.id % 97 = 5

-- join-presorted-files
INSERT OVERWRITE DIRECTORY 'a' USING parquet SELECT id AS k, id * 2 AS v FROM range(300) ORDER BY k;
SET miter.join.strategy = merge;
SELECT sum(x.v + y.v) FROM parquet.`a` x JOIN parquet.`a` y USING (k)

-- join-spilled
SET miter.test.spill = true;
SET spark.sql.shuffle.partitions = 2;
SELECT /*+ SHUFFLE_HASH(b) */ a.id, b.id FROM range(100) a FULL JOIN range(100) b ON a.id % 10 = b.id

-- subqueries
SELECT id FROM range(50) a WHERE id NOT IN (SELECT id * 2 FROM range(9))
AND id > (SELECT min(id) FROM range(30) b WHERE b.id % 4 = a.id % 4) EXCEPT SELECT 7

-- recursion
WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 4) SELECT n FROM r

-- aggregate
SELECT concat('a rather long key ', id % 9), count(DISTINCT id % 5), string(sort_array(collect_set(id % 3))),
string(median(id)), max(repeat('x', int(id % 20))) FROM range(200) GROUP BY ROLLUP (1)

-- aggregate-spilled
SET miter.test.spill = true;
SELECT id % 3, sum(id), max(concat('a rather long value ', id)) FROM range(100) GROUP BY 1

-- sort
SELECT id FROM range(3000) ORDER BY string(id * 7 % 1000) DESC, id

-- sort-top
SELECT id FROM range(9000) ORDER BY id * 7 % 1000 DESC, id LIMIT 5

-- sort-spilled
SET miter.test.spill = true;
SET miter.batchRows = 50;
SELECT id FROM range(150) ORDER BY string(id * 7 % 100) DESC, id

-- window
SELECT id, rank() OVER w, lag(string(id)) OVER w, max(id) OVER (ORDER BY id ROWS 2 PRECEDING),
sum(id) OVER (PARTITION BY id % 2) FROM range(100) WINDOW w AS (PARTITION BY id % 3 ORDER BY id DESC)

-- window-spilled
SET miter.test.spill = true;
SELECT id, sum(id) OVER (PARTITION BY id % 2 ORDER BY id) FROM range(60)

-- errors-that-are-caught
SELECT if(id % 2 = 0, NULL, id) + 7 div (id % 2), exists(array(id, 0), x -> 5 div x > -1), try_cast(string(id) AS INT)
FROM range(1, 9) WHERE id < 20 OR 1 div 0 = 1

-- library-regex
SELECT regexp_replace(string(id), '(1)+', '$1-'), string(id) RLIKE concat(id % 2, '$') FROM range(10, 13)

-- library-xml
SELECT xpath_string(concat('<a><b>', id, '</b></a>'), 'a/b'), from_xml('<r><a>1</a></r>', 'a INT').a FROM range(2)

-- library-encodings
SELECT decode(encode(concat('é', id), 'UTF-16'), 'UTF-16'), hex(encode(string(id), 'ISO-8859-1')),
string(from_utc_timestamp(timestamp_seconds(id), 'Asia/Tokyo')) FROM range(2)

-- cache
INSERT OVERWRITE DIRECTORY 'a' USING parquet SELECT id FROM range(50);
CACHE TABLE c AS SELECT id % 5, count(*) FROM parquet.`a` GROUP BY 1

-- read-parquet
CREATE TABLE t USING parquet PARTITIONED BY (p) AS
SELECT id, array(concat('a rather long value ', id % 4)) AS a, id % 2 AS p FROM range(200);
SELECT id, string(a), p FROM t WHERE id > 20 AND p >= (SELECT min(p) FROM t)

-- read-parquet-codecs
INSERT OVERWRITE DIRECTORY 'a1' USING parquet OPTIONS (compression 'zstd') SELECT id FROM range(500);
INSERT OVERWRITE DIRECTORY 'a2' USING parquet OPTIONS (compression 'gzip') SELECT id FROM range(500);
SELECT id FROM parquet.`a*`

-- read-csv
INSERT OVERWRITE DIRECTORY 'a' USING csv OPTIONS (header 'true') SELECT id, concat('x,"', id) AS s FROM range(50);
SELECT * FROM csv.`a` WITH (header 'true', inferSchema 'true')

-- read-csv-compressed
INSERT OVERWRITE DIRECTORY 'a' USING csv OPTIONS (compression 'gzip', encoding 'ISO-8859-1') SELECT 'é' FROM range(50);
SELECT * FROM csv.`a` WITH (encoding 'ISO-8859-1')

-- read-json
INSERT OVERWRITE DIRECTORY 'a' USING json OPTIONS (compression 'zstd') SELECT id, array(struct(id)) AS a FROM range(50);
SELECT id, string(a) FROM json.`a`

-- read-json-permissive
INSERT OVERWRITE DIRECTORY 'a' USING text SELECT if(id = 2, '{', to_json(struct(id, repeat('\n', 300)))) FROM range(5);
SELECT * FROM json.`a` WITH (mode 'PERMISSIVE')

-- read-text
INSERT OVERWRITE DIRECTORY 'a' USING text SELECT string(id) FROM range(50);
SELECT * FROM text.`a`

-- read-delta
INSERT OVERWRITE DIRECTORY 'a' USING parquet SELECT id FROM range(50);
MOVE a/part-* a/data.parquet;
INSERT OVERWRITE DIRECTORY 'a/_delta_log' USING text VALUES
('{"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}'),
(to_json(named_struct('metaData', named_struct('partitionColumns', array(), 'schemaString',
  '{"type": "struct", "fields": [{"name": "id", "type": "long", "nullable": true, "metadata": {}}]}')))),
('{"add": {"path": "data.parquet", "partitionValues": {}, "dataChange": true}}');
MOVE a/_delta_log/part-* a/_delta_log/00000000000000000000.json;
SELECT * FROM delta.`a`

-- write-append
CREATE TABLE t USING parquet PARTITIONED BY (p) AS SELECT id, id % 2 AS p FROM range(10);
INSERT INTO t SELECT id, 1 + id % 2 FROM range(10, 30)

-- write-overwrite
CREATE TABLE t USING parquet PARTITIONED BY (p) AS SELECT id, id % 2 AS p FROM range(10);
INSERT OVERWRITE t SELECT id + 100, p + 1 FROM t

-- write-overwrite-dynamic
CREATE TABLE t USING json OPTIONS (compression 'gzip') PARTITIONED BY (p) AS SELECT id, id % 2 AS p FROM range(10);
SET spark.sql.sources.partitionOverwriteMode = dynamic;
INSERT OVERWRITE t SELECT id, 1 + id % 2 FROM range(10, 30)

-- write-sorted-spilled
CREATE TABLE t (id BIGINT, p BIGINT) USING csv OPTIONS (compression 'zstd') PARTITIONED BY (p);
SET miter.test.spill = true;
INSERT INTO t SELECT id, id % 2 FROM range(30) ORDER BY id DESC

-- write-new-folder
INSERT OVERWRITE DIRECTORY 'out' USING parquet OPTIONS (compression 'zstd') SELECT id, string(id) AS s FROM range(300)

-- write-over-folder
INSERT OVERWRITE DIRECTORY 'out' USING parquet SELECT id FROM range(5);
INSERT OVERWRITE DIRECTORY 'out' USING parquet OPTIONS (compression 'gzip') SELECT id FROM range(300)

-- catalog-create-database
CREATE DATABASE other;
CREATE DATABASE db

-- catalog-create-table
CREATE DATABASE other;
CREATE TABLE t USING parquet PARTITIONED BY (p) AS SELECT id, id % 2 AS p FROM range(10)

-- catalog-create-external-table
CREATE DATABASE other;
CREATE TABLE t USING parquet LOCATION 'out' AS SELECT id FROM range(10)

-- catalog-replace-table
CREATE TABLE t USING parquet AS SELECT id FROM range(10);
CREATE OR REPLACE TABLE t USING json AS SELECT 'new' AS s

-- catalog-create-view
CREATE TABLE t USING parquet AS SELECT id FROM range(10);
CREATE VIEW v AS SELECT id + 1 AS n FROM t

-- catalog-add-column
CREATE TABLE t USING parquet AS SELECT id FROM range(10);
ALTER TABLE t ADD COLUMNS (s STRING)

-- catalog-add-partitions
CREATE TABLE t USING parquet PARTITIONED BY (p) AS SELECT id, id % 2 AS p FROM range(10);
ALTER TABLE t ADD PARTITION (p = 5) PARTITION (p = 6)

-- catalog-drop-partition
CREATE TABLE t USING parquet PARTITIONED BY (p) AS SELECT id, id % 2 AS p FROM range(10);
ALTER TABLE t DROP PARTITION (p = 1)

-- catalog-truncate
CREATE TABLE t USING parquet PARTITIONED BY (p) AS SELECT id, id % 2 AS p FROM range(10);
TRUNCATE TABLE t

-- catalog-drop-table
CREATE TABLE t USING parquet PARTITIONED BY (p) AS SELECT id, id % 2 AS p FROM range(10);
DROP TABLE t

-- catalog-drop-database
CREATE DATABASE db;
CREATE TABLE db.t USING parquet AS SELECT id FROM range(10);
DROP DATABASE db CASCADE

-- catalog-show
CREATE TABLE t USING parquet PARTITIONED BY (p) AS SELECT id, id % 2 AS p FROM range(10);
SHOW PARTITIONS t
