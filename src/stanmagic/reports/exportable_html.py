"""Puts the HTML that pandas and mistune write into the tags that nbconvert's sanitiser keeps.

Both escape their text, so every < in their output starts a tag.
"""

import re

import mistune
from markupsafe import Markup

from stanmagic.reports import markup

_IN_PLACE_OF = {
    r"(?s)<style.*?</style>|</?thead>|</?tbody>": "",
    r"<th\b[^>]*>": "<td><b>",
    r"</th>": "</b></td>",
    r"<p>": '<div style="margin:0.5em 0">',
    r"</p>": "</div>",
}


def with_kept_tags(html: str) -> str:
    for tag, replacement in _IN_PLACE_OF.items():
        html = re.sub(tag, replacement, html)
    return html


def markdown_html(text: str) -> str:
    return markup.panel(Markup(with_kept_tags(str(mistune.markdown(text, escape=True)))))
