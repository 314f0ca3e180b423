EXTENSION = nl2sql
DATA = nl2sql--1.0.sql nl2sql--1.0--1.1.sql
REGRESS = nl2sql

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
