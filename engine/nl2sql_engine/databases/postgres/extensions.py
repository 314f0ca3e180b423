"""The functions of well-known extensions that only compute, and who must own them.

A name alone proves nothing, since anyone who can create objects can take or overload it.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from nl2sql_catalog.schema import TableName
from nl2sql_engine.caller import Rows
from nl2sql_engine.databases.allowed_functions import is_listed
from nl2sql_engine.databases.postgres.spelling import name_array

FUNCTIONS = {
    "cube": "cube cube_*",
    "earthdistance": """earth earth_box earth_distance gc_to_sec geo_distance latitude ll_to_earth
        longitude sec_to_gc""",
    "fuzzystrmatch": """daitch_mokotoff difference dmetaphone dmetaphone_alt levenshtein
        levenshtein_less_equal metaphone soundex text_soundex""",
    "hstore": """akeys avals defined delete each exist exists_all exists_any hstore hstore_to_*
        skeys slice svals""",
    "ltree": "index lca ltree2text nlevel subltree subpath text2ltree",
    "pg_trgm": "show_trgm similarity strict_word_similarity word_similarity",
    "postgis": "st_* box2d box3d geography geometry geometrytype",
    "timescaledb": "first histogram last time_bucket",
    "unaccent": "unaccent",
    "vector": """binary_quantize cosine_distance hamming_distance inner_product jaccard_distance
        l1_distance l2_distance l2_norm l2_normalize subvector vector_dims vector_norm""",
}
"""A pattern admits only a function that is immutable for some arguments."""
# These open a file or a table that an argument names, whatever volatility they declare.
_NEVER = ("st_*pipeline", "st_find*extent", "st_estimated*extent", "st_*totable")

INSTALLED = f"SELECT extname FROM pg_extension WHERE extname = ANY({name_array(FUNCTIONS)})"


def owners_query(names: Collection[str]) -> str:
    """Returns a query for each function of these names, with its extension and volatility.

    Whoever installed a trusted extension can add functions to it, but no superuser's. One that
    returns nothing, or executes a text as SQL, counts as volatile.
    """
    return f"""SELECT nspname, proname,
        CASE WHEN prorettype = 'void'::regtype OR prosrc ~* '[[:<:]](execute[[:>:]]|query_to_xml)'
             THEN 'v' ELSE provolatile END, (
        SELECT extname FROM pg_depend d JOIN pg_extension e ON e.oid = refobjid
        WHERE (d.classid, d.objid, d.deptype) = (p.tableoid, p.oid, 'e')
          AND (SELECT rolsuper FROM pg_roles WHERE oid = proowner))
    FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
    WHERE proname = ANY({name_array(names)})"""


def admitted(owners: Rows, allowed: Collection[TableName], path: Sequence[str]) -> list[TableName]:
    """Returns the functions that an admin has allowed or that only compute, nearest first."""
    overloads = defaultdict(list)
    for schema, name, volatility, extension in owners:
        overloads[TableName(schema, name)].append((volatility, extension))
    found = [
        function
        for function, own in overloads.items()
        if is_listed(function, allowed) or _only_computes(function.name, own)
    ]
    return sorted(found, key=lambda f: (path.index(f.schema) if f.schema in path else len(path), f))


def _only_computes(name: str, overloads: Sequence[tuple[str, str | None]]) -> bool:
    has_immutable = any(volatility == "i" for volatility, _ in overloads)

    def is_known(extension: str | None) -> bool:
        listed = FUNCTIONS.get(extension or "", "").split()
        return name in listed or (has_immutable and any(fnmatchcase(name, p) for p in listed))

    are_known = all(volatility != "v" and is_known(owner) for volatility, owner in overloads)
    return are_known and not any(fnmatchcase(name, pattern) for pattern in _NEVER)
