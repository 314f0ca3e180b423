"""The token rules of each dialect under its default settings, by the name that sqlglot gives it."""

from nl2sql_engine.databases.mysql.tokens import mysql_token_rules
from nl2sql_engine.databases.postgres.tokens import postgres_token_rules
from nl2sql_engine.databases.sqlite.tokens import SQLITE

TOKEN_RULES = {"postgres": postgres_token_rules(), "mysql": mysql_token_rules(), "sqlite": SQLITE}
