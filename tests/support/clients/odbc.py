"""Like Jdbc.java, for ODBC drivers. It has a process of its own, for its library path."""

import sys
from datetime import date
from decimal import Decimal

import pyodbc

pyodbc.pooling = False
TYPES = {"str": str, "int": int, "date": date.fromisoformat, "Decimal": Decimal}


def show(cursor):
    columns = [(name, kind.__name__) for name, kind, *_ in cursor.description]
    return f"{columns}{[tuple(row) for row in cursor]}"


def run(address, mode, sql, *typed):
    pairs = (text.split(":", 1) for text in typed)
    parameters = [TYPES[name](value) for name, value in pairs]
    options = ";UseDeclareFetch=1;Fetch=1" if mode == "fetch size" else ""
    connection = pyodbc.connect(address + options, autocommit=mode != "transaction")
    try:
        cursor = connection.cursor()
        if mode == "metadata":
            calls = (cursor.tables, cursor.columns, cursor.primaryKeys, cursor.statistics)
            return "".join(show(call(table=sql)) for call in calls)
        for _ in range(2 * (mode == "prepared")):
            cursor.execute(sql, *parameters).fetchall()
        return show(cursor.execute(sql, *parameters))
    finally:
        connection.close()


for line in sys.stdin:
    try:
        print(run(*line.rstrip("\n").split("\t")), flush=True)
    except pyodbc.Error as error:
        print("error", repr(error), flush=True)
