"""A text as a file of each kind of document, written as plainly as its format allows."""

import base64
import html
import io
import textwrap
import zipfile

_OFFICE = "http://schemas.openxmlformats.org"


def pdf(text):
    """With no text it is a page with just a drawing, as a scan is to a reader of text."""
    lines = [
        line.replace("\\", "\\\\").replace("(", "\\(").replace(")", "\\)")
        for line in textwrap.wrap(text, 80, break_on_hyphens=False)
    ]
    page = ("0 0 9 9 re f BT /F 10 Tf 14 TL 50 780 Td " + "".join(f"({line}) Tj T* " for line in lines) + "ET").encode(
        "cp1252"
    )
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents 4 0 R/Resources<</Font<</F 5 0 R>>>>>>",
        b"<</Length %d>>\nstream\n%b\nendstream" % (len(page), page),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>",
    ]
    data, places = b"%PDF-1.4\n", b""
    for number, body in enumerate(objects, 1):
        places += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    return data + b"xref\n0 6\n0000000000 65535 f \n%btrailer\n<</Size 6/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n" % (
        places,
        len(data),
    )


def _zipped(parts):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return data.getvalue()


def _links(kind, target):
    link = f'<Relationship Id="r1" Type="{_OFFICE}/officeDocument/2006/relationships/{kind}" Target="{target}"/>'
    return f'<Relationships xmlns="{_OFFICE}/package/2006/relationships">{link}</Relationships>'


def _office(main, kind, parts):
    override = (
        f'<Override PartName="/{main}" ContentType="application/vnd.openxmlformats-officedocument.{kind}.main+xml"/>'
    )
    types = f'<Types xmlns="{_OFFICE}/package/2006/content-types">{override}</Types>'
    return _zipped({"[Content_Types].xml": types, "_rels/.rels": _links("officeDocument", main), **parts})


def docx(text):
    body = f"<w:body><w:p><w:r><w:t>{html.escape(text, False)}</w:t></w:r></w:p></w:body>"
    document = f'<w:document xmlns:w="{_OFFICE}/wordprocessingml/2006/main">{body}</w:document>'
    return _office("word/document.xml", "wordprocessingml.document", {"word/document.xml": document})


def pptx(text):
    names = f'xmlns:p="{_OFFICE}/presentationml/2006/main" xmlns:a="{_OFFICE}/drawingml/2006/main"'
    shape = f"<p:sp><p:txBody><a:p><a:r><a:t>{html.escape(text, False)}</a:t></a:r></a:p></p:txBody></p:sp>"
    parts = {
        "ppt/presentation.xml": f"<p:presentation {names}/>",
        "ppt/_rels/presentation.xml.rels": _links("slide", "slides/slide1.xml"),
        "ppt/slides/slide1.xml": f"<p:sld {names}><p:cSld><p:spTree>{shape}</p:spTree></p:cSld></p:sld>",
    }
    return _office("ppt/presentation.xml", "presentationml.presentation", parts)


def odt(text):
    names = " ".join(f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "text"))
    body = f"<office:body><office:text><text:p>{html.escape(text, False)}</text:p></office:text></office:body>"
    content = f"<office:document-content {names}>{body}</office:document-content>"
    return _zipped({"mimetype": "application/vnd.oasis.opendocument.text", "content.xml": content})


def page(text, link="other.html"):
    head = f'<meta charset="windows-1252"><style>p {{ color: red }}</style><script src="{link}">var unseen</script>'
    first, space, rest = html.escape(text).partition(" ")
    body = f'<p class="lead"><a href="{link}">{first}</a>{space}<b>{rest}</b><img src="{link}"></p>'
    return f"<!DOCTYPE html><html><head>{head}</head><body>{body}</body></html>".encode("cp1252", "xmlcharrefreplace")


def mail(text):
    subject, _, body = text.partition(" ")
    subject = base64.b64encode(subject.encode()).decode()
    head = f"From: desk@example.org\nTo: help@example.org\nSubject: =?utf-8?b?{subject}?=\n"
    head += "MIME-Version: 1.0\nContent-Type: text/plain; charset=utf-8\nContent-Transfer-Encoding: base64\n\n"
    return head.encode() + base64.encodebytes(body.encode())


WRITERS = {".pdf": pdf, ".docx": docx, ".pptx": pptx, ".odt": odt, ".html": page, ".eml": mail}
