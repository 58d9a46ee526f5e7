"""Turns off Prefect's usage reports and console logs, by settings that it reads on import."""

import logging
import os

NO_USAGE_REPORTS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
}

# kenflow reports a failure itself, without a traceback. Prefect's logs still reach its server.
QUIET_CLIENT = NO_USAGE_REPORTS | {
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_INTERNAL_LOGGING_LEVEL": "CRITICAL",
}


def prepare_for_import() -> None:
    """Only defaults: whatever the user has set stands."""
    for name, value in QUIET_CLIENT.items():
        os.environ.setdefault(name, value)
    logging.raiseExceptions = False  # or a log line that finds no server prints a traceback
