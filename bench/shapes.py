"""Scripts that are large in one way, as generated SQL is. Each takes a size, and gives its one row's values too."""

from collections.abc import Callable, Iterable

Script = tuple[str, list[int]]
Shape = Callable[[int], Script]
SHAPES: dict[str, tuple[Shape, int]] = {}


def up_to(size: int) -> Callable[[Shape], Shape]:
    def register(shape: Shape) -> Shape:
        SHAPES[shape.__name__] = shape, size
        return shape

    return register


def each(form: str, numbers: Iterable[int], separator: str = ", ") -> str:
    """The form for each number, which is `{0}`; the next one is `{1}`."""
    return separator.join(form.format(number, number + 1) for number in numbers)


def nest(innermost: str, form: str, levels: int) -> str:
    """Puts the text so far in `{0}`. The level, from the outside, is `{1}`, and the one around it `{2}`."""
    for level in range(levels, 0, -1):
        innermost = form.format(innermost, level, level - 1)
    return innermost


def wide_table(columns: int) -> str:
    """Makes `t`, whose column `cN` holds N to N + 99."""
    return f"CREATE TABLE t AS SELECT {each('id + {0} AS c{0}', range(columns))} FROM range(100);"


KEYS = "CREATE TABLE k AS SELECT id, nullif(id, -1) AS n FROM range(100);"


@up_to(1000)
def chained_columns(size: int) -> Script:
    steps = each("t{1} AS (SELECT *, c{0} + 1 AS c{1} FROM t{0})", range(size))
    return f"WITH t0 AS (SELECT id AS c0 FROM range(9)), {steps} SELECT max(c{size}) FROM t{size}", [size + 8]


@up_to(1000)
def chained_filters(size: int) -> Script:
    steps = each("t{1} AS (SELECT id, x + 1 AS x FROM t{0} WHERE id <> {0})", range(size))
    return f"WITH t0 AS (SELECT id, id AS x FROM range({size + 1})), {steps} SELECT x FROM t{size}", [2 * size]


@up_to(5000)
def wide_scan(size: int) -> Script:
    return f"{wide_table(size)} SELECT * FROM t WHERE c0 = 7", list(range(7, size + 7))


@up_to(5000)
def wide_aggregate(size: int) -> Script:
    sql = f"SELECT {each('max(c{0})', range(size))} FROM t GROUP BY c0 % 2 HAVING min(c0) = 1"
    return wide_table(size) + sql, list(range(99, size + 99))


@up_to(5000)
def wide_distinct(size: int) -> Script:
    sql = "SELECT * FROM (SELECT * FROM t UNION SELECT * FROM t) ORDER BY c0 LIMIT 1 OFFSET 3"
    return wide_table(size) + sql, list(range(3, size + 3))


@up_to(5000)
def wide_join(size: int) -> Script:
    sql = "SELECT * FROM t a LEFT JOIN t b USING (c0) ORDER BY c0 LIMIT 1"
    return wide_table(size) + sql, [*range(size), *range(1, size)]


@up_to(5000)
def wide_except(size: int) -> Script:
    return f"{wide_table(size)} SELECT * FROM t EXCEPT SELECT * FROM t WHERE c0 > 0", list(range(size))


@up_to(5000)
def wide_window(size: int) -> Script:
    sql = f"SELECT {each('lag(c{0}) OVER (ORDER BY c0) AS l{0}', range(size))} FROM t ORDER BY l0 DESC LIMIT 1"
    return wide_table(size) + sql, list(range(98, size + 98))


@up_to(5000)
def wide_pivot(size: int) -> Script:
    return f"SELECT * FROM range({size}) PIVOT (max(id) FOR id IN ({each('{0}', range(size))}))", list(range(size))


@up_to(100_000)
def in_numbers(size: int) -> Script:
    return f"SELECT count(*) FROM range(1000000) WHERE id IN ({each('{0}7', range(size))})", [min(size, 100_000)]


@up_to(100_000)
def in_strings(size: int) -> Script:
    table = "CREATE TABLE t AS SELECT id, 'key ' || id AS s FROM range(200000);"
    items = each("'key {0}'", range(size))
    return f"{table} SELECT count(*) FROM t JOIN t u USING (s) WHERE s NOT IN ({items})", [200_000 - size]


@up_to(100_000)
def in_pairs(size: int) -> Script:
    return f"SELECT count(*) FROM range(1000) WHERE (id, id + 1) IN ({each('({0}L, {1}L)', range(size))})", [1000]


@up_to(100_000)
def values_rows(size: int) -> Script:
    return f"SELECT count(*), max(col2) FROM VALUES {each('({0}, {1})', range(size))}", [size, size]


@up_to(10_000)
def or_terms(size: int) -> Script:
    return f"{KEYS} SELECT count(*) FROM k WHERE {each('id = {0} AND n < {1}', range(size), ' OR ')}", [100]


@up_to(10_000)
def and_terms(size: int) -> Script:
    return f"{KEYS} SELECT count(*) FROM k JOIN k j USING (id) WHERE {each('id <> {1}', range(size), ' AND ')}", [1]


@up_to(10_000)
def case_branches(size: int) -> Script:
    return f"SELECT max(CASE {each('WHEN id = {0} THEN {1}', range(size), ' ')} END) FROM range(100)", [100]


@up_to(5000)
def sum_terms(size: int) -> Script:
    return f"{wide_table(size)} SELECT min({each('c{0}', range(size), ' + ')}) FROM t", [sum(range(size))]


@up_to(5000)
def union_branches(size: int) -> Script:
    return f"{KEYS} SELECT count(*) FROM ({each('SELECT {0} FROM k', range(size), ' UNION ALL ')})", [100 * size]


@up_to(200)
def chain_join(size: int) -> Script:
    joins = each("JOIN k t{1} ON t{0}.n = t{1}.id", range(size - 1), " ")
    return f"{KEYS} SELECT count(*) FROM k t0 {joins} WHERE t{size - 1}.n < 10", [10]


@up_to(200)
def star_join(size: int) -> Script:
    joins = each("LEFT JOIN k t{0} ON t.c{0} = t{0}.id", range(size), " ")
    total = each("coalesce(sign(t{0}.n + 1), 0)", range(size), " + ")
    return f"{KEYS} {wide_table(size)} SELECT CAST(min({total}) AS INT) FROM t {joins}", [1]


@up_to(200)
def comma_join(size: int) -> Script:
    """No two neighbours in FROM have a condition between them."""
    tables = each("k t{0}", [*range(0, size, 2), *range(1, size, 2)])
    return f"{KEYS} SELECT count(*) FROM {tables} WHERE {each('t{0}.n = t{1}.id', range(size - 1), ' AND ')}", [100]


@up_to(200)
def scalar_subqueries(size: int) -> Script:
    items = each("(SELECT count(*) + {0} FROM k WHERE k.n < o.id)", range(size))
    return f"{KEYS} SELECT {items} FROM k o WHERE id = 5", list(range(5, size + 5))


@up_to(100_000)
def many_files(size: int) -> Script:
    table = f"CREATE TABLE t OPTIONS (maxRecordsPerFile 1) AS SELECT id FROM range({size});"
    return f"{table} SELECT count(*), max(id) FROM t", [size, size - 1]


@up_to(40)
def nested_not_in(size: int) -> Script:
    inner = nest("SELECT n FROM k WHERE id < 30", "SELECT n FROM k WHERE n NOT IN ({0})", size)
    return f"{KEYS} SELECT count(*) FROM ({inner})", [70 if size % 2 else 30]


@up_to(40)
def nested_not_in_pairs(size: int) -> Script:
    inner = nest("SELECT n, id FROM k WHERE id < 30", "SELECT n, id FROM k WHERE (n, id) NOT IN ({0})", size)
    return f"{KEYS} SELECT count(*) FROM ({inner})", [70 if size % 2 else 30]


@up_to(40)
def nested_correlated_not_in(size: int) -> Script:
    test = nest("id < 30", "n NOT IN (SELECT n FROM k t{1} WHERE t{1}.id = t{2}.id AND {0})", size)
    return f"{KEYS} SELECT count(*) FROM k t0 WHERE {test}", [70 if size % 2 else 30]


@up_to(40)
def nested_exists(size: int) -> Script:
    test = nest("true", "EXISTS (SELECT 1 FROM k t{1} WHERE t{1}.n < t{2}.n AND {0})", size)
    return f"{KEYS} SELECT count(*) FROM k t0 WHERE {test}", [100 - size]


@up_to(40)
def nested_inequalities(size: int) -> Script:
    value = nest("0", "(SELECT max({0}) + 1 FROM k t{1} WHERE t{1}.n <= t{2}.n)", size)
    return f"{KEYS} SELECT min({value}) FROM k t0", [size]


@up_to(40)
def stacked_inequalities(size: int) -> Script:
    inner = nest("SELECT id FROM k", "SELECT (SELECT count(*) FROM k WHERE k.id < t.id) AS id FROM ({0}) t", size)
    return f"{KEYS} SELECT sum(id) FROM ({inner})", [4950]
