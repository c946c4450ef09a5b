"""The keyboard agent: a terminal client that records attempts and uploads them.

Imports are relative, because the keyatlas-agent distribution installs this code as
`keyatlas_agent.agent`.
"""
