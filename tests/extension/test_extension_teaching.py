import pytest

from tests.support.asking import fails_with, one

pytestmark = pytest.mark.timeout(900)


def test_follow_ups_and_teaching(alice, service, server, database, model):
    model.script("SELECT 1", "SELECT 2", "SELECT 3")
    assert one(alice, "SELECT nl2sql('count books')") == "SELECT 1"
    with server.connect(database, "alice") as other, fails_with("22023"):
        other.execute("SELECT nl2sql('THEN twice')")
    assert one(alice, "SELECT nl2sql('THEN twice')") == "SELECT 2"
    assert one(alice, "SELECT nl2sql_teach()") == "taught: count books; then twice"
    assert one(alice, "SELECT nl2sql_teach('count books', 'SELECT 4')") == "taught: count books"
    with fails_with("25006"):
        alice.execute("SELECT nl2sql_teach('count books', 'DELETE FROM books')")
    with service.connect(database, "alice") as relayed:
        assert [one(relayed, "count books"), one(relayed, "THEN twice")] == [4, 2]
    assert one(alice, "SELECT nl2sql_forget('count books')") == "forgotten: count books"
    assert one(alice, "SELECT nl2sql('count books')") == "SELECT 3"
