"""The adapters for CatBoost, LightGBM and XGBoost."""
