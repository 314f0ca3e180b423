"""The errors of MySQL and MariaDB, under the SQLSTATEs that the rest of nl2sql knows."""

from nl2sql_catalog.errors import Nl2sqlError, revive

CANNOT_EXPLAIN_VIEW = "42V01"

_NUMBERS = {
    "42703": (1054, 1109),
    "42702": (1052,),
    "42P01": (1049, 1146),
    "42501": (1044, 1142, 1143, 1227, 1370),
    "25006": (1792,),
    # A stored value that a function cannot take: too large, or no JSON, geometry or pattern.
    "22000": (1292, 1690, 3037, 3140, 3141, 3156, 3616, 3617, 3669, 3903, 3966, 3967),
    "57014": (1317, 1969, 3024),
    "55P03": (1205,),
    "54000": (1104, 1116, 1117, 1473),
    CANNOT_EXPLAIN_VIEW: (1345,),
    # Mistakes in the SQL, many of which the server reports as a general error.
    "42601": (
        *(1051, 1055, 1056, 1057, 1059, 1060, 1064, 1066, 1111, 1139, 1140, 1166, 1191, 1210),
        *(1221, 1222, 1235, 1241, 1242, 1247, 1248, 1250, 1253, 1267, 1270, 1271, 1305, 1327),
        *(1353, 1463, 1525, 1582, 1583, 1584, 1630, 3028, 3029, 3065, 3087, 3088, 3143, 3146),
        *range(3573, 3600),
        *range(4002, 4025),
        *(4078, 4079),
    ),
}
_SQLSTATES = {number: sqlstate for sqlstate, numbers in _NUMBERS.items() for number in numbers}
_OF_THE_SQL_OR_SESSION = (
    *(1038, 1046, 1053, 1065, 1096, 1115, 1176, 1193, 1213, 1231, 1232, 1238, 1273, 1298, 1356),
    *(1412, 1426, 1449, 1461, 1568, 1615, 1959, 3530, 3636),
)
_OF_A_PATTERN_OR_DATE = (1139, 1525)
_OF_NO_VALUE = {*_SQLSTATES, *_OF_THE_SQL_OR_SESSION}.difference(
    _NUMBERS["22000"], _OF_A_PATTERN_OR_DATE
)


def server_error(number: int, message: str) -> Nl2sqlError:
    return revive(_SQLSTATES.get(number, "HY000"), message)


def may_quote_value(number: int) -> bool:
    """False for the errors that are known to be about the SQL or the session."""
    return number not in _OF_NO_VALUE
