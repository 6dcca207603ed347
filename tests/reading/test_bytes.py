"""Bytes become the right text or are refused, and so do lists of ids."""

import pyarrow
import pyarrow.parquet
import pytest

from streamhier.core.errors import InputError
from streamhier.reading.lists import read_ids

pytestmark = pytest.mark.usefixtures("flags")

FOREIGN = {"cp1250": "čerstvý chléb a mléko", "cp1251": "свежий хлеб", "shift_jis": "新鮮なパンと牛乳"}


def test_a_damaged_byte_in_utf8_is_a_bad_row(write, read):
    result = read(write("a.csv", b"text,label\nbad \xff,Tea\n" + "latte,Cafés\n".encode()))
    assert list(result.rejects) == [2] and result.paths == [[], ["Cafés"]]


def test_utf8_long_after_a_stray_byte_is_not_read_as_cp1252(write, read):
    data = b"text,label\ncaf\xe9 au lait,Tea\n" + b"a,b\n" * 80_000 + "latte,Cafés\n".encode()
    with pytest.raises(InputError, match="--encoding utf-8"):
        read(write("a.csv", data), block_bytes=1 << 16)


@pytest.mark.parametrize("encoding", FOREIGN)
def test_other_encodings_are_asked_for_in_a_file_or_a_folder(encoding, write, read, tmp_path):
    text = FOREIGN[encoding]
    path = write("a.csv", ("text,label\n" + f"{text},{text}\n" * 5).encode(encoding))
    with pytest.raises(InputError, match=r"a\.csv:2: .*--encoding: cp1252"):
        read(path)
    assert read(path, encoding=encoding).paths[-1] == [text]
    (tmp_path / "food").mkdir()
    (tmp_path / "food/a.txt").write_bytes(text.encode(encoding))
    assert "--encoding" in read(tmp_path).rejects[1].reason


@pytest.mark.parametrize("text", ["Café table", "Men’s shirt – blue", "£5 voucher", "Größe", "São Paulo", "Nestlé®"])
def test_western_text_as_excel_saves_it(text, write, read):
    assert read(write("a.csv", f"text;label\r\n{text};Shop\r\n".encode("cp1252"))).contents == [text]


@pytest.mark.parametrize("sign", ["£5", "piñata"])
def test_one_western_letter_among_many_english_rows(sign, write, read):
    rows = "red wool socks,Clothes\n" * 3000
    assert read(write("a.csv", f"text,label\n{rows}{sign},Toys\n{rows}".encode("cp1252"))).contents[3000] == sign


def test_the_checksums_of_parquet_pages_are_verified(write, read):
    path, table = write("a.parquet", ""), pyarrow.table({"text": ["a"], "label": ["Toys"]})
    pyarrow.parquet.write_table(table, path, compression="none", write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(b"Toys", b"Tfys", 1))
    with pytest.raises(InputError, match="damaged"):
        read(path)


@pytest.mark.parametrize(
    "text",
    ['7\n"a,b"\n', 'SKU\r\n7\r\n\r\n"a,b"', "why;id\nold;7\n;a,b\n", 'id,why\n7\n"a,b","x\ny"\n', '7,\n"a,b",\n'],
)
def test_a_list_of_ids(text, write):
    assert list(read_ids(write("ids", text))) == [["7", "a,b"]]


@pytest.mark.parametrize("text", ["7,old\n8,old\n", "ref\twhy\n7\told\n", "7\n8,old\n"])
def test_a_list_whose_ids_cannot_be_told_is_refused(text, write):
    with pytest.raises(InputError, match="which cell is the id"):
        list(read_ids(write("ids", text)))
