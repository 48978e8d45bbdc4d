import pytest
from pydantic import ValidationError

from wardcast.sources.spec import Table, load_spec, source_names

IN_FILE = "MAX(a) OVER (PARTITION BY file_name)"


@pytest.mark.parametrize("whole_files", [False, True])
@pytest.mark.parametrize(
    "sql",
    [
        "a = MAX /* of all */ (a)",
        "COUNT(*) > 1",
        "a IN ('x', MIN(b))",
        "ROW_NUMBER() OVER (ORDER BY a)",
        "MAX(a) OVER (PARTITION BY b)",
        "MAX(a) OVER (PARTITION BY file_name > 'p')",
        f"{IN_FILE} = MIN(a)",
        "UNNEST(STRING_TO_ARRAY(a, ','))",
        "DATE(a)",  # takes its format from the first row
    ],
)
def test_an_expression_that_depends_on_other_rows_is_refused(sql, whole_files):
    with pytest.raises(ValidationError, match="looks across rows"):
        Table(columns={"x": sql}, whole_files=whole_files)


@pytest.mark.parametrize(
    "sql",
    [
        "1",
        "a = 'max(b)'",
        '"count (cells)" > 1',
        "GREATEST(a, b) / 2 IN (1, 2) AND lower(c) NOT IN ('x', 'y')",
        "STRING_TO_ARRAY(a, ',')[1] IN ('x', 'y')",
        "DATE(a, '%d.%m.%Y')",
    ],
)
def test_an_expression_of_one_row_is_taken(sql):
    assert Table(columns={"x": sql}).columns["x"].sql == sql


@pytest.mark.parametrize("sql", [f"a = {IN_FILE}", "RANK() OVER (PARTITION BY b, file_name ORDER BY a) IN (1, 2)"])
def test_a_window_within_a_file_needs_whole_files(sql):
    assert Table(where=sql, whole_files=True).where == sql
    with pytest.raises(ValidationError, match="looks across rows"):
        Table(where=sql)


@pytest.mark.parametrize("source", source_names())
def test_each_built_in_spec_is_valid(source):
    assert load_spec(source).tables
