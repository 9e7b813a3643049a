"""Passes other than if-conversion, and the pipeline that runs them all."""
