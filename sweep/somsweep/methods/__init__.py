"""Thin adapters that make somcore's estimators and outside programs sweepable."""
