"""Accuracy evaluation: on a data set, on a deployment's enrolment, and between two models."""
