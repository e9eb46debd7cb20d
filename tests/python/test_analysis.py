"""What analysis errors say, and the limits on a query's size."""


def test_unresolved_column_gives_place_and_nearest_names(miter):
    error = miter.error("SELECT id,\n  prize FROM VALUES (1, 2, 3) t(id, weight, price)")
    assert error.startswith("[UNRESOLVED_COLUMN.WITH_SUGGESTION]")
    assert "[`price`, `id`, `weight`]" in error
    assert "line 2 pos 2" in error


def test_ambiguous_column_names_both_sides(miter):
    assert "[`a`.`id`, `b`.`id`]" in miter.error("SELECT id FROM range(1) a, range(1) b")


def test_unknown_function_suggests_another(miter):
    assert "[`coalesce`" in miter.error("SELECT coalece(1, 2)")


def test_case_sensitive_names(miter):
    setting = ("--conf", "spark.sql.caseSensitive=true")
    assert miter.rows("SELECT a, A FROM VALUES (1, 2) t(a, A)", *setting) == [["1", "2"]]
    assert miter.error("SELECT ID FROM range(1)", *setting).startswith("[UNRESOLVED_COLUMN")


def test_long_chains_are_within_limits(miter):
    doublings = ", ".join(f"c{i} + c{i} AS c{i + 1}" for i in range(50))
    assert miter.rows(f"SELECT c50 FROM (SELECT id + 1 AS c0, {doublings} FROM range(1))") == [[str(2**50)]]
    keys = ", ".join(f"id + {i}" for i in range(64))
    sums = f"SELECT count(*), sum(g) FROM (SELECT grouping(id + 0) AS g FROM range(1) GROUP BY ROLLUP({keys}))"
    assert miter.rows(sums) == [["65", "1"]]
