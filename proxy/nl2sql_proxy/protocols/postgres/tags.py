"""The tags that begin the messages of PostgreSQL's protocol, under the names in its manual."""

# From the client.
BIND = b"B"
CLOSE = b"C"
DESCRIBE = b"D"
EXECUTE = b"E"
FLUSH = b"H"
FUNCTION_CALL = b"F"
PARSE = b"P"
PASSWORD = b"p"
QUERY = b"Q"
SYNC = b"S"
TERMINATE = b"X"

# From the server.
AUTHENTICATION = b"R"
BACKEND_KEY_DATA = b"K"
BIND_COMPLETE = b"2"
CLOSE_COMPLETE = b"3"
COMMAND_COMPLETE = b"C"
COPY_IN_RESPONSE = b"G"
COPY_OUT_RESPONSE = b"H"
DATA_ROW = b"D"
EMPTY_QUERY_RESPONSE = b"I"
ERROR_RESPONSE = b"E"
NEGOTIATE_PROTOCOL_VERSION = b"v"
NO_DATA = b"n"
NOTICE_RESPONSE = b"N"
NOTIFICATION_RESPONSE = b"A"
PARAMETER_DESCRIPTION = b"t"
PARAMETER_STATUS = b"S"
PARSE_COMPLETE = b"1"
PORTAL_SUSPENDED = b"s"
READY_FOR_QUERY = b"Z"
ROW_DESCRIPTION = b"T"

# From either.
COPY_DATA = b"d"
COPY_DONE = b"c"

# A group of tags is a string of bytes, so that both a tag and its number can be found in it.
EXTENDED_QUERY = PARSE + BIND + DESCRIBE + EXECUTE + CLOSE
ROWS = DATA_ROW + COPY_DATA
ASYNCHRONOUS = NOTIFICATION_RESPONSE + NOTICE_RESPONSE + PARAMETER_STATUS
