"""A Django site whose login verifies the rhythm of users' own passwords. See docs/django.md."""
