"""Repairs SQL by rule. Each pass mends one kind of mistake, and does nothing rather than guess."""
