"""Escaping for Plotly, which interprets tags, links and `%{...}` fields in its labels."""

_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "%": "&#37;", "$": "&#36;"})


def escape_plotly_text(text: str) -> str:
    """Return `text` escaped, so that Plotly shows it literally in labels and hover text."""
    return text.translate(_ENTITIES)
