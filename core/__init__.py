"""What every layer shares: errors, settings, the run, knobs and protocols."""

import os

# Left alone, these libraries call hosts that the user did not choose, or draw bars in an app's log. Every layer
# imports this package first.
for _name, _value in {
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}.items():
    os.environ.setdefault(_name, _value)
