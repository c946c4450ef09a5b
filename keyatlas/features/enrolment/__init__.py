"""Enrolment: users, invitations, repetitions of the fixed password, and file import."""
