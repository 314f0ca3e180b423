import pytest
from hypothesis import given
from hypothesis import strategies as st

from nl2sql_catalog.schema import TableName
from nl2sql_engine.learning.observation import Finding
from nl2sql_engine.learning.shapes import MOST_SHAPES_A_LOGIN, Shapes, words_of
from nl2sql_engine.learning.tally import Studied, tally

TABLE = TableName("public", "accounts")
FLAG = (TABLE, "is_test")
READ, GROUPED = Finding("read", TABLE), Finding("read", TABLE, varied=(FLAG,))
REAL, TEST = (Finding("filter", TABLE, f"is_test = {n}", (FLAG,), is_choice=True) for n in (0, 1))
SALES = Finding("measure", TABLE, "sum(n)", name="sales")


def reports(login, count, *findings, weight=1):
    name = hash((login, findings))
    return [Studied(f"{name} {n}", login, findings, weight) for n in range(count)]


def filters(*groups):
    found = tally(report for group in groups for report in group).of(TABLE, "filter")
    return {each.wording: each.is_strong for each in found}


def test_one_logins_flood_cannot_outvote_the_rest():
    team = reports("ann", 4, READ, REAL) + reports("bo", 3, READ, REAL)
    assert filters(team, reports("eve", 5000, READ, TEST)) == {"is_test = 0": True}
    assert filters(team, reports("eve", 5000, READ)) == {"is_test = 0": True}


def test_a_flood_does_not_outvote_files_or_crowd_out_another_logins_measure():
    assert filters(reports("", 5, READ, REAL), reports("eve", 300, READ, TEST)) == {
        "is_test = 0": True
    }
    noise = [Finding("measure", TABLE, f"sum(n{n})", name="noise") for n in range(60)]
    counted = tally(reports("eve", 9, READ, *noise) + reports("ann", 1, READ, SALES))
    assert "sales" in [each.finding.name for each in counted.of(TABLE, "measure")[:2]]


def test_a_choice_of_codes_belongs_to_its_measure_unless_nearly_all_reports_have_it():
    sales = reports("ann", 5, READ, REAL, SALES)
    assert filters(sales, reports("eve", 1, READ)) == {"is_test = 0": True}
    assert filters(sales, reports("ann", 3, GROUPED)) == {}


def test_old_reports_give_way_to_new_ones():
    old, new = reports("ann", 20, READ, TEST, weight=0.02), reports("ann", 4, READ, REAL)
    assert filters(old, new) == {"is_test = 0": True}


def test_a_filter_is_usual_or_strong_by_its_share_of_reports():
    def judged(having, lacking, other=READ):
        return filters(reports("ann", having, READ, REAL), reports("ann", lacking, other))

    assert judged(8, 2) == judged(3, 9, GROUPED) == {"is_test = 0": True}
    assert judged(7, 3) == judged(2, 0) == {"is_test = 0": False}
    assert judged(5, 5) == judged(1, 0) == {}


@pytest.mark.parametrize("dialect", ["postgres", "mysql", "sqlite"])
@given(texts=st.lists(st.text("ab'\"-/*;#$1 \n"), min_size=2, max_size=2, unique=True))
def test_a_constant_that_changes_becomes_a_parameter(dialect, texts):
    shapes = Shapes(dialect)
    for text in texts:
        quoted = text.replace("'", "''")
        shapes.add(f"SELECT a1 FROM t WHERE b = '{quoted}' AND c = 7 /* {len(text)} */", "ann")
    ((shape),) = shapes.all.values()
    assert shape.sql.strip() == "SELECT a1 FROM t WHERE b = '?' AND c = 7"


@pytest.mark.parametrize("dialect", ["postgres", "mysql", "sqlite"])
@given(text=st.text("selct '\"`\\-/*;#$?:.1eé\n("))
def test_any_text_is_counted_at_most_once(dialect, text):
    shapes = Shapes(dialect)
    shapes.add(f"select {text}", "ann")
    assert len(shapes.all) == 1 and words_of(text, dialect)


def test_a_login_fills_only_its_own_share_of_the_shapes():
    shapes = Shapes("postgres")
    for number in range(MOST_SHAPES_A_LOGIN + 5):
        shapes.add(f"SELECT c{number} FROM t", "eve")
    shapes.add("SELECT 1 FROM t", "ann")
    assert (len(shapes.all), shapes.set_aside) == (MOST_SHAPES_A_LOGIN + 1, {"over the limit": 5})
