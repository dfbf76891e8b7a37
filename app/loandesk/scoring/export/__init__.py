"""Fitted models as SQL, PMML and points tables that score without the service."""
