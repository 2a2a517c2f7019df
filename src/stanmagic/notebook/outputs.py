"""The outputs that go into a notebook, each in every form that one of its readers needs."""

import base64
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stanmagic.reports.saved import Picture, SavedOutput

# These two carry no content. They hand an output to our renderers, in js/src/lab.
SAVED_MIME = "application/vnd.stanmagic.saved+json"
LIVE_MIME = "application/vnd.stanmagic.live+json"
WIDGET_MIME = "application/vnd.jupyter.widget-view+json"
Output = dict[str, Any]


def plain(text: str) -> Output:
    return {"text/plain": text}


def html(content: str, text: str) -> Output:
    return {SAVED_MIME: {}, "text/html": str(content), "text/plain": text}


def widget(model_id: str) -> Output:
    view = {"version_major": 2, "version_minor": 0, "model_id": model_id}
    return {LIVE_MIME: view, WIDGET_MIME: view, "text/plain": ""}


def saved(form: "SavedOutput", text: str, css_class: str) -> list[Output]:
    """Return a report's saved outputs.

    Each picture is an output of its own, since nbconvert's sanitiser lets no other kind through.
    """

    def marked(content: str, text: str) -> Output:
        return html(f'<div class="{css_class}">{content}</div>', text)

    outputs = [marked(form.html, text)] if form.html else []
    for picture in form.pictures:
        outputs += [_picture(picture, css_class), marked(picture.caption_html, picture.caption)]
    return outputs


def last_tried(picture: "Picture | None", css_class: str) -> Output:
    """Return the output for the sliders' last picture, or an empty one that holds its place."""
    blank = html(f'<div class="{css_class}"></div>', "")
    output = _picture(picture, css_class) if picture else blank
    # js/src/lab/last-tried.ts finds it by this.
    return output | {SAVED_MIME: output[SAVED_MIME] | {"triedIn": css_class}}


def diagram(svg: str, text: str, is_folded: bool = False) -> Output:
    return {
        SAVED_MIME: {"alt": "The model's diagram", "diagram": "folded" if is_folded else "open"},
        "image/svg+xml": svg,
        "application/pdf": _PDF_STAND_IN,
        "text/plain": text,
    }


def _picture(picture: "Picture", css_class: str) -> Output:
    return {
        SAVED_MIME: {"alt": picture.title},
        # js/src/widgets/saved.ts knows the picture by how it starts.
        "image/svg+xml": picture.svg.replace("<svg", f'<svg class="{css_class}"', 1),
        "application/pdf": _PDF_STAND_IN,
        "text/plain": f"[{picture.title}, which Jupyter shows in a trusted notebook]",
    }


def _one_line_pdf(text: str) -> str:
    drawing = f"BT /F 9 Tf 2 5 Td ({text}) Tj ET"
    font = "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 400 16]/Contents 4 0 R/Resources{font}>>",
        f"<</Length {len(drawing)}>>\nstream\n{drawing}\nendstream",
    ]
    body, index = "%PDF-1.4\n", "xref\n0 5\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        index += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    ending = f"trailer\n<</Size 5/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF\n"
    return base64.b64encode((body + index + ending).encode()).decode()


# Given an SVG with no PDF beside it, an export through LaTeX fails unless Inkscape is installed.
_PDF_STAND_IN = _one_line_pdf("A plot belongs here. Export as HTML or WebPDF to see it.")
