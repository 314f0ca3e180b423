"""What SQL for MySQL and MariaDB may be built from. Whatever is not listed here is refused."""

from nl2sql_catalog.databases.quoting import mysql_literal
from nl2sql_engine.databases.mysql.tokens import mysql_token_rules
from nl2sql_engine.databases.mysql_sqlite.rules import SqlRules, word_set

SYSTEM_SCHEMAS = word_set("information_schema mysql performance_schema sys")
WHO_FUNCTIONS = word_set("user current_user session_user system_user current_role")
# The tables of information_schema that a question may read. The server lists only what the caller
# has a privilege on, and a policy narrows the first two further.
SCHEMA_TABLES_UNDER_POLICY = word_set("tables columns")
SCHEMA_TABLES = SCHEMA_TABLES_UNDER_POLICY | word_set(
    "schemata statistics table_constraints key_column_usage referential_constraints"
)
_SPATIAL = word_set(
    """point linestring polygon multipoint multilinestring multipolygon geometrycollection
    geomcollection mbrcontains mbrcoveredby mbrcovers mbrdisjoint mbrequals mbrintersects
    mbroverlaps mbrtouches mbrwithin"""
) | {
    f"st_{name}"
    for name in word_set(
        """area asbinary asgeojson astext aswkb aswkt boundary buffer buffer_strategy centroid
        collect contains convexhull crosses difference dimension disjoint distance distance_sphere
        endpoint envelope equals exteriorring frechetdistance geohash geomcollfromtext
        geomcollfromwkb geometrycollectionfromtext geometrycollectionfromwkb geometryfromtext
        geometryfromwkb geometryn geometrytype geomfromgeojson geomfromtext geomfromwkb
        hausdorffdistance interiorringn intersection intersects isclosed isempty isring issimple
        isvalid latfromgeohash latitude length linefromtext linefromwkb lineinterpolatepoint
        lineinterpolatepoints linestringfromtext linestringfromwkb longfromgeohash longitude
        makeenvelope mlinefromtext mlinefromwkb mpointfromtext mpointfromwkb mpolyfromtext
        mpolyfromwkb multilinestringfromtext multilinestringfromwkb multipointfromtext
        multipointfromwkb multipolygonfromtext multipolygonfromwkb numgeometries numinteriorring
        numinteriorrings numpoints overlaps pointatdistance pointfromgeohash pointfromtext
        pointfromwkb pointn pointonsurface polyfromtext polyfromwkb polygonfromtext polygonfromwkb
        relate simplify srid startpoint swapxy symdifference touches transform union validate
        within x y"""
    )
}

MYSQL = SqlRules(
    sqlglot="mysql",
    token_rules=mysql_token_rules(),
    literal=mysql_literal,
    today="SELECT curdate(), if(@@time_zone = 'SYSTEM', @@system_time_zone, @@time_zone) LIMIT 1",
    output_settings="""SELECT curdate(), @@time_zone, @@sql_mode, @@sql_select_limit,
        @@character_set_results, @@collation_connection, @@div_precision_increment, @@lc_time_names,
        @@group_concat_max_len, @@default_week_format, @@max_sort_length LIMIT 1""",
    no_limit=f"LIMIT {2**64 - 1}",
    functions=word_set(
        """count sum avg min max any_value group_concat bit_and bit_or bit_xor std stddev stddev_pop
        stddev_samp variance var_pop var_samp json_arrayagg json_objectagg grouping median
        percentile_cont percentile_disc row_number rank dense_rank percent_rank cume_dist ntile lag
        lead first_value last_value nth_value

        if ifnull nullif coalesce isnull greatest least cast convert binary char nchar varchar
        decimal float double datetime numeric int integer bigint smallint tinyint nvl nvl2

        abs acos asin atan atan2 bit_count ceil ceiling conv cos cot crc32 degrees exp floor ln log
        log10 log2 mod pi pow power radians rand round sign sin sqrt tan truncate

        ascii bin bit_length char_length character_length concat concat_ws elt field find_in_set
        format from_base64 hex insert instr lcase left length locate lower lpad ltrim match against
        md5 mid oct octet_length ord position quote regexp_instr regexp_like regexp_replace
        regexp_substr repeat replace reverse right rpad rtrim sha1 sha2 soundex space strcmp substr
        substring substring_index to_base64 trim ucase unhex upper bin_to_uuid uuid_to_bin

        adddate addtime convert_tz curdate current_date current_time current_timestamp curtime date
        date_add date_format date_sub datediff day dayname dayofmonth dayofweek dayofyear extract
        from_days from_unixtime get_format hour last_day localtime localtimestamp makedate maketime
        microsecond minute month monthname now period_add period_diff quarter sec_to_time second
        str_to_date subdate subtime sysdate time time_format time_to_sec timediff timestamp
        timestampadd timestampdiff to_days to_seconds unix_timestamp utc_date utc_time
        utc_timestamp week weekday weekofyear year yearweek

        json_array json_contains json_contains_path json_depth json_extract json_keys json_length
        json_object json_overlaps json_query json_quote json_search json_type json_unquote
        json_valid json_value json_array_append json_array_insert json_array_intersect json_compact
        json_detailed json_equals json_exists json_insert json_key_value json_loose json_merge
        json_merge_patch json_merge_preserve json_normalize json_object_filter_keys
        json_object_to_array json_pretty json_remove json_replace json_schema_valid json_set
        json_storage_size column_exists column_get column_json column_list extractvalue

        inet_aton inet_ntoa inet6_aton inet6_ntoa is_ipv4 is_ipv4_compat is_ipv4_mapped is_ipv6
        is_uuid add_months months_between to_char to_date to_number trunc chr crc32c export_set
        format_bytes lengthb make_set natural_sort_key sformat sha uncompress uncompressed_length
        string_to_vector vector_dim vector_to_string vec_distance_cosine vec_distance_euclidean
        vec_fromtext vec_totext

        database schema"""
    )
    | _SPATIAL,
    has_dual=True,
    table_functions=word_set("json_table"),
    catalogs="information_schema.tables and information_schema.columns",
    describing_functions=WHO_FUNCTIONS
    | word_set("version connection_id charset collation coercibility uuid"),
)
