"""MySQL and MariaDB, as the engine sees them."""
