"""Shortcuts for CatBoost, LightGBM and XGBoost."""
