"""What every layer shares: errors, settings, the run, knobs and protocols."""

import os

# Left alone, these libraries call hosts that the user did not choose. Every layer imports this package first.
for _name, _value in {
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}.items():
    os.environ.setdefault(_name, _value)
