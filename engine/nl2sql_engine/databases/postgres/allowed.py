"""What generated SQL may be built from. Whatever is not listed here is refused."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


NODES = _names(
    """SelectStmt ResTarget ColumnRef A_Star A_Const A_Expr A_ArrayExpr A_Indices A_Indirection
    BoolExpr BooleanTest NullTest CaseExpr CaseWhen CoalesceExpr MinMaxExpr RowExpr SubLink
    FuncCall NamedArgExpr TypeCast CollateClause SQLValueFunction GroupingFunc GroupingSet
    WindowDef SortBy RangeVar RangeSubselect RangeFunction RangeTableSample JoinExpr ColumnDef
    CommonTableExpr List String Integer Float Boolean BitString
    JsonObjectConstructor JsonArrayConstructor JsonArrayQueryConstructor JsonKeyValue JsonValueExpr
    JsonObjectAgg JsonArrayAgg JsonIsPredicate JsonFuncExpr JsonArgument"""
)

AGGREGATES = _names(
    """count sum avg min max any_value array_agg string_agg bool_and bool_or every bit_and bit_or
    bit_xor corr covar_pop covar_samp regr_avgx regr_avgy regr_count regr_intercept regr_r2
    regr_slope regr_sxx regr_sxy regr_syy stddev stddev_pop stddev_samp variance var_pop var_samp
    mode percentile_cont percentile_disc range_agg range_intersect_agg json_agg jsonb_agg
    json_object_agg jsonb_object_agg"""
)

# Each computes from its arguments alone, or reads the clock. None runs SQL given as text, takes a
# lock, sleeps, touches a file or a setting, or describes the catalog.
FUNCTIONS = AGGREGATES | _names(
    """row_number rank dense_rank percent_rank cume_dist ntile lag lead first_value last_value
    nth_value

    abs cbrt ceil ceiling degrees div exp factorial floor gcd lcm ln log log10 min_scale mod pi
    pow power radians random round scale sign sqrt trim_scale trunc width_bucket acos acosd asin
    asind atan atand atan2 atan2d cos cosd cot cotd sin sind tan tand sinh cosh tanh asinh acosh
    atanh

    ascii bit_length btrim casefold char_length character_length chr concat concat_ws decode
    encode format initcap is_normalized left length like_escape lower lpad ltrim md5 normalize
    octet_length overlay position quote_ident quote_literal quote_nullable regexp_count
    regexp_instr regexp_like regexp_match regexp_matches regexp_replace regexp_split_to_array
    regexp_split_to_table regexp_substr repeat replace reverse right rpad rtrim sha256
    similar_to_escape split_part starts_with string_to_array string_to_table strpos substr
    substring to_hex translate upper convert_from convert_to

    age clock_timestamp date_add date_bin date_part date_subtract date_trunc extract isfinite
    justify_days justify_hours justify_interval make_date make_interval make_time make_timestamp
    make_timestamptz now overlaps statement_timestamp timezone to_char to_date to_number
    to_timestamp transaction_timestamp

    date text int2 int4 int8 float4 float8 bool

    array_append array_cat array_dims array_length array_lower array_ndims array_position
    array_positions array_prepend array_remove array_replace array_reverse array_sort
    array_to_string array_upper cardinality trim_array unnest generate_series generate_subscripts

    daterange tsrange tstzrange int4range int8range numrange isempty lower_inc upper_inc
    lower_inf upper_inf range_merge enum_first enum_last enum_range num_nulls num_nonnulls

    to_json to_jsonb array_to_json row_to_json
    json_build_array jsonb_build_array json_build_object jsonb_build_object
    json_object jsonb_object json_array_elements jsonb_array_elements json_array_elements_text
    jsonb_array_elements_text json_array_length jsonb_array_length json_each jsonb_each
    json_each_text jsonb_each_text json_extract_path jsonb_extract_path json_extract_path_text
    jsonb_extract_path_text json_object_keys jsonb_object_keys json_typeof jsonb_typeof
    json_strip_nulls jsonb_strip_nulls json_to_record jsonb_to_record json_to_recordset
    jsonb_to_recordset jsonb_pretty jsonb_set jsonb_exists jsonb_path_exists jsonb_path_match
    jsonb_path_query jsonb_path_query_array jsonb_path_query_first

    to_tsvector to_tsquery plainto_tsquery phraseto_tsquery websearch_to_tsquery ts_rank
    ts_rank_cd ts_headline

    host network masklen family abbrev point area

    current_database current_schema current_schemas"""
)

# What a view or row-level security rule may call and still be understood.
RULE_FUNCTIONS = FUNCTIONS | {"current_setting", "pg_has_role"}

# The views of information_schema that a question may read. The server lists only what the caller
# has a privilege on, and a policy narrows the first two further.
SCHEMA_VIEWS_UNDER_POLICY = _names("tables columns")
SCHEMA_VIEWS = SCHEMA_VIEWS_UNDER_POLICY | _names(
    "schemata table_constraints key_column_usage constraint_column_usage referential_constraints"
)

OPERATORS = _names(
    """= <> < > <= >= + - * / % ^ |/ ||/ @ & | # ~ << >> <<= >>= || ~~ ~~* !~~ !~~* ~* !~ !~* ^@
    -> ->> #> #>> #- @> <@ ? ?| ?& @? @@ && &< &> -|- <-> <=> <#>
    <% %> <<% %>> <<-> <->> <<<-> <->>> <@> <+> <~> <%> ?@> ?<@ ?~ ?@ ~= &&& <<->> |=| <<| |>> &<|
    |&>"""
)

# The reg* types are missing on purpose: a cast to one looks a name up in the catalog.
TYPES = _names(
    """bool int2 int4 int8 float4 float8 numeric money text varchar bpchar bytea bit varbit date
    time timetz timestamp timestamptz interval uuid json jsonb jsonpath inet cidr macaddr point
    tsvector tsquery daterange tsrange tstzrange int4range int8range numrange"""
)

SAMPLING_METHODS = _names("system bernoulli")

# Hand-written SQL of a guarded login may also describe the schema, as psql and drivers do.
DESCRIBING_FUNCTIONS = _names(
    """version current_setting pg_backend_pid
    inet_client_addr inet_client_port inet_server_addr inet_server_port pg_is_in_recovery
    pg_postmaster_start_time pg_client_encoding getdatabaseencoding pg_encoding_to_char
    pg_char_to_encoding pg_encoding_max_length pg_advisory_unlock_all pg_my_temp_schema
    pg_is_other_temp_schema pg_typeof pg_collation_for format_type oidvectortypes obj_description
    col_description shobj_description pg_get_userbyid pg_get_expr pg_get_constraintdef
    pg_get_indexdef pg_get_viewdef pg_get_ruledef pg_get_triggerdef pg_get_partkeydef
    pg_get_partition_constraintdef pg_get_statisticsobjdef pg_get_statisticsobjdef_columns
    pg_get_serial_sequence pg_get_keywords pg_get_functiondef pg_get_function_arguments
    pg_get_function_identity_arguments pg_get_function_result pg_table_is_visible
    pg_type_is_visible pg_function_is_visible pg_collation_is_visible pg_operator_is_visible
    pg_partition_ancestors pg_partition_root pg_partition_tree pg_relation_is_publishable
    pg_relation_is_updatable pg_column_is_updatable pg_index_column_has_property
    pg_index_has_property pg_indexam_has_property pg_options_to_table pg_tablespace_location
    pg_size_pretty pg_has_role has_table_privilege has_column_privilege has_any_column_privilege
    has_schema_privilege has_database_privilege has_function_privilege has_sequence_privilege
    aclexplode acldefault to_regclass to_regtype to_regproc to_regnamespace to_regrole oid name
    pg_show_all_settings gen_random_uuid pg_get_function_sqlbody pg_describe_object
    pg_opclass_is_visible pg_opfamily_is_visible pg_statistics_obj_is_visible
    pg_ts_config_is_visible pg_conversion_is_visible

    information_schema._pg_expandarray information_schema._pg_char_max_length
    information_schema._pg_numeric_precision information_schema._pg_numeric_scale
    information_schema._pg_datetime_precision information_schema._pg_truetypid
    information_schema._pg_truetypmod"""
)

# Sizes tell how many rows a table has, so a login with a policy does not get them.
MEASURING_FUNCTIONS = _names(
    """pg_relation_size pg_table_size pg_indexes_size pg_total_relation_size pg_database_size
    pg_tablespace_size pg_column_size pg_stat_get_numscans"""
)

# The catalogs that a login with a policy may read: definitions, but no statistics or activity.
DEFINITION_CATALOGS = _names(
    """pg_am pg_attrdef pg_attribute pg_auth_members pg_cast pg_class pg_collation pg_constraint
    pg_database pg_depend pg_description pg_enum pg_extension pg_foreign_server pg_foreign_table
    pg_index pg_indexes pg_inherits pg_language pg_matviews pg_namespace pg_opclass pg_operator
    pg_opfamily pg_partitioned_table pg_policy pg_proc pg_publication pg_publication_namespace
    pg_publication_rel pg_range pg_rewrite pg_roles pg_sequence pg_settings pg_shdescription
    pg_statistic_ext pg_tables pg_tablespace pg_timezone_abbrevs pg_timezone_names pg_trigger
    pg_type pg_user pg_views"""
)

# What a guarded login may SET, besides the planner's enable_* and names with a dot.
SETTINGS = _names(
    """application_name bytea_output client_encoding client_min_messages datestyle
    default_transaction_deferrable default_transaction_isolation default_transaction_read_only
    escape_string_warning extra_float_digits idle_in_transaction_session_timeout
    idle_session_timeout intervalstyle jit lc_monetary lc_numeric lc_time lock_timeout role
    search_path standard_conforming_strings statement_timeout timezone transaction_deferrable
    transaction_isolation transaction_read_only transaction_timeout work_mem"""
)
