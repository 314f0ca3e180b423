"""The way in for MySQL and MariaDB clients."""
