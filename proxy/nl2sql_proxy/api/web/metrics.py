"""Prometheus metrics. No label names a login, a table or a question."""

from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from nl2sql_engine.audit.record import AuditRecord
from nl2sql_engine.audit.usage import category
from nl2sql_engine.engine import Engine
from nl2sql_engine.trace import Trace

_SECONDS = (0.005, 0.025, 0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)


class Metrics:
    """The counters and gauges that `/metrics` shows."""

    def __init__(self, engine: Engine) -> None:
        self._registry = CollectorRegistry()
        ours: dict[str, Any] = {"namespace": "nl2sql", "registry": self._registry}
        self._questions = Counter("questions", "Questions, by outcome.", ["outcome"], **ours)
        self._runs = Counter("runs", "Runs of an answer's SQL, by outcome.", ["outcome"], **ours)
        self._seconds = Histogram(
            "question_seconds", "Time to find the SQL.", ["origin"], buckets=_SECONDS, **ours
        )
        self._tokens = Counter("tokens", "Tokens of the model.", ["kind"], **ours)
        self._cached = Counter("cached_tokens", "Prompt tokens from the provider's cache.", **ours)
        self._connections = Gauge("connections", "Open SQL connections.", **ours)
        self._relay_seconds = 0.0
        self._relay = Counter("relay_cpu_seconds", "Processor time of the relay.", **ours)
        self.requests = Counter("http_requests", "HTTP requests.", ["route", "status"], **ours)
        self.up = Gauge("up", "Whether a part can be reached.", ["part"], **ours)
        self.drift = Gauge("drift_score", "Mean SQLAS score of answers.", ["window"], **ours)
        self.incident = Gauge("drift_incident", "Whether an incident is open.", **ours)
        calls = Gauge("model_calls", "Model calls running or waiting.", **ours)
        calls.set_function(lambda: engine.calls.in_flight)
        failing = Gauge("audit_failing", "Whether audit records cannot be written.", **ours)
        failing.set_function(lambda: engine.audit.is_failing)
        lost = Gauge("audit_lost_records", "Audit records that could not be kept.", **ours)
        lost.set_function(lambda: engine.audit.lost)
        ProcessCollector("nl2sql_engine", registry=self._registry)
        engine.audit.on_question.append(self._asked)
        engine.audit.on_run.append(lambda _, run: self._runs.labels(_outcome(run.sqlstate)).inc())
        self.up.labels("model").set_function(lambda: engine.calls.is_up)
        if fallback := engine.fallback:
            self.up.labels("fallback").set_function(lambda: fallback.is_up)

    def set_load(self, connections: int, relay_cpu_seconds: float) -> None:
        self._connections.set(connections)
        self._relay.inc(relay_cpu_seconds - self._relay_seconds)
        self._relay_seconds = relay_cpu_seconds

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def _asked(self, record: AuditRecord, trace: Trace) -> None:
        if not trace.is_continued:
            self._questions.labels(_outcome(record.sqlstate)).inc()
            self._seconds.labels("model" if trace.calls else "stored").observe(trace.elapsed)
        self._tokens.labels("prompt").inc(trace.prompt_tokens)
        self._tokens.labels("reply").inc(trace.reply_tokens)
        self._cached.inc(trace.cached_tokens)


def _outcome(sqlstate: str | None) -> str:
    return category(sqlstate) if sqlstate else "ok"
