"""Workbooks as programs other than Excel write them, and what calamine leaves out."""

import re
import subprocess
import sys
from zipfile import ZipFile

import openpyxl
import pytest
import xlsxwriter

ROWS = [["text", "level 1", "level 2"], ["a", "Toys", "Kites"], ["b", "Toys", "#N/A"]]
SHEET = "xl/worksheets/sheet1.xml"


def saved(path, rows=ROWS, change=lambda sheet: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda xml: re.sub(r"<(/?)(\w)", r"<\1x:\2", xml).replace("xmlns=", "xmlns:x="),
        lambda xml: re.sub(r' r="\w+"', "", xml),
        lambda xml: re.sub(r"<(row|c|v)\b", r"\n  <\1", xml),
    ],
    ids=["prefix", "no places", "indented"],
)
def test_an_error_is_a_bad_row_however_the_xml_is_written(rewrite, tmp_path, read):
    with ZipFile(saved(tmp_path / "a.xlsx")) as given, ZipFile(tmp_path / "b.xlsx", "w") as changed:
        for name in given.namelist():
            changed.writestr(name, rewrite(given.read(name).decode()) if name == SHEET else given.read(name))
    result = read(tmp_path / "b.xlsx")
    assert result.paths == [["Toys > Kites"], []] and "C3 is #N/A" in result.rejects[3].reason


def test_a_formula_that_was_never_calculated_is_a_bad_row(tmp_path, read):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([*ROWS[:2], ["b", "Toys", "=C2"]]):
            sheet.write_row(at, 0, row)
    assert "C3 is a formula with no value" in read(tmp_path / "a.xlsx").rejects[3].reason


def test_a_number_has_the_zeros_that_it_is_shown_with(tmp_path, read):
    def formatted(sheet):
        sheet["B2"].number_format, sheet["B3"].number_format = "0000", "00.00"

    path = saved(tmp_path / "a.xlsx", [["text", "label"], ["a", 111], ["b", 1.1], ["c", 111]], formatted)
    assert read(path).paths == [["0111"], ["01.10"], ["111"]]


@pytest.mark.skipif(sys.platform != "linux", reason="The unit of the peak size differs")
def test_stray_cells_far_away_take_no_memory(tmp_path, read):
    def stray(sheet):
        sheet["A1048576"], sheet["XFD2"], sheet["A900"], sheet["B900"] = " ", "a note", "c", "#REF!"

    path = saved(tmp_path / "a.xlsx", change=stray)
    result = read(path)
    assert result.lines == [2, 3, 900] and list(result.rejects) == [3, 900]
    code = f"""import streamhier.reading.formats.workbooks as books, streamhier.reading.streams as streams
with streams.open_stream({str(path)!r}) as stream, books.open_sheets(stream, None) as sheets:
    list(next(sheets).rows())
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""
    assert int(subprocess.check_output([sys.executable, "-c", code])) < 200_000


def test_errors_merged_cells_and_zeros_in_an_open_document(tmp_path, read):
    def cell(text, more='office:value-type="string"'):
        return f"<table:table-cell {more}><text:p>{text}</text:p></table:table-cell>"

    error = 'table:formula="of:=NA()" office:value-type="string" office:string-value="" calcext:value-type="error"'
    rows = [
        "".join(map(cell, ROWS[0])),
        cell("a") + cell("Toys", 'office:value-type="string" table:number-rows-spanned="2"') + cell("Kites"),
        cell("b") + "<table:covered-table-cell/>" + cell("007", 'office:value-type="float" office:value="7"'),
        cell("c") + cell("Books") + cell("#N/A", error),
    ]
    spaces = " ".join(f'xmlns:{name}="urn:{name}"' for name in ("office", "table", "text", "calcext"))
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with ZipFile(tmp_path / "a.ods", "w") as file:
        file.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        file.writestr("META-INF/manifest.xml", "<manifest/>")
        body = f'<office:spreadsheet><table:table table:name="One">{table}</table:table></office:spreadsheet>'
        file.writestr("content.xml", f"<office:document-content {spaces}>{body}</office:document-content>")
    result = read(tmp_path / "a.ods")
    assert result.paths == [["Toys > Kites"], ["Toys > 007"], []] and "C4 is #N/A" in result.rejects[4].reason
