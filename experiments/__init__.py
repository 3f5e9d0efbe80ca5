"""The experiment file, compile runs, MLflow and the promotion gate."""
