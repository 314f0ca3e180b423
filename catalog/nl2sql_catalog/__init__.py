"""The catalog knows what a database holds. It reads schemas, indexes them and searches them."""
