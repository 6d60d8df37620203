"""Logs and metrics."""

import logging
import sys
from contextlib import suppress

import msgspec
import structlog
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

SECONDS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("cubekiln_requests", "HTTP requests", ["route", "status"], registry=registry)
        self.request_seconds = Histogram(
            "cubekiln_request_seconds", "Time to answer", ["route"], buckets=SECONDS, registry=registry
        )
        self.cache_lookups = Counter("cubekiln_cache_lookups", "Cache reads", ["layer", "result"], registry=registry)
        self.compilations = Counter("cubekiln_compilations", "Kernels that were compiled here", registry=registry)
        self.job_seconds = Histogram(
            "cubekiln_job_seconds", "Time in a child process", ["kind"], buckets=SECONDS, registry=registry
        )
        self.child_failures = Counter(
            "cubekiln_child_failures", "Child processes lost to a limit or a crash", ["cause"], registry=registry
        )
        self.queued_jobs = Gauge("cubekiln_queued_jobs", "Jobs that requests are waiting for", registry=registry)
        self.workers = Gauge("cubekiln_workers", "Live workers of this version on Redis", registry=registry)


class _BestEffortLogger(structlog.WriteLogger):
    """A log on a full disk must not fail the work that it tells of."""

    def msg(self, message: str) -> None:
        with suppress(OSError):
            super().msg(message)

    debug = info = warning = error = exception = msg


def _as_json(_logger: object, _level: str, event: structlog.typing.EventDict) -> str:
    return msgspec.json.encode(event, enc_hook=repr).decode()


def _as_sentence(_logger: object, _level: str, event: structlog.typing.EventDict) -> str:
    parts = (event.get(name) for name in ("level", "event", "cause", "exception"))
    return ": ".join(str(part) for part in parts if part)


def configure_logging(level: str, is_a_daemon: bool = True) -> None:
    """Write our logs and those of our libraries to stderr. A daemon's are JSON lines, but on a terminal."""
    of_a_daemon = structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else _as_json
    shared: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
        of_a_daemon if is_a_daemon else _as_sentence,
    ]
    structlog.configure(
        processors=shared,
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _BestEffortLogger(sys.stderr),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *shared]
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.DEBUG if level == "debug" else logging.WARNING, force=True)
