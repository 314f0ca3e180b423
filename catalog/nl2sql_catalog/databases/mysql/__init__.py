"""Reads what a MySQL or MariaDB database holds."""
