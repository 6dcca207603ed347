import pytest

from streamhier.core.errors import OptionError
from streamhier.core.options.reading import ReadOptions

pytestmark = pytest.mark.usefixtures("flags")


def test_strings_and_lists_stand_for_tuples():
    loose = ReadOptions(text="title", label=["code"], code_levels="2, 4", delimiter="tab")
    assert {loose} == {ReadOptions(text=("title",), label=("code",), code_levels=(2, 4), delimiter="\t")}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("text", 3),
        ("id", ""),
        ("format", "pdf"),
        ("encoding", "klingon"),
        ("encoding", "hex"),
        ("delimiter", "::"),
        ("label_separator", ">"),
        ("code_levels", "4,2"),
        ("code_levels", "two"),
        ("code_levels", [0, 2]),
        ("on_error", "ignore"),
    ],
)
def test_a_bad_value_names_its_flag(name, value):
    with pytest.raises(OptionError, match=f"--{name.replace('_', '-')} "):
        ReadOptions(**{name: value})
